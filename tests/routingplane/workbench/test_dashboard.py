import re
from datetime import timedelta
from html import unescape

import pytest

from billing.models import Entry
from routingplane.audit.models import Result
from routingplane.audit.record import Call
from routingplane.pipeline import escalating
from routingplane.workbench.dashboard import frame, intervals
from routingplane.workbench.dashboard.blocks import Chart, Headline, Table, usd
from routingplane.workbench.dashboard.home import TABS
from rules.engine.pricing import Tokens
from rules.models import Version
from tests.routingplane.audit.traffic import ITEMS, NOON, ask, catch_up, money, settle
from tests.support.inprocess import Api
from trials.models import Trial

RANGE = {"since": "2026-03-08", "until": "2026-03-12"}
AGENTS = {"Explore": "lite", "Plan": "default", "memorySelector": "lite", "promptHookEvaluator": "lite", "CLI": "craft"}
RULES = [
    {"id": "canary", "priority": 1, "condition": {"percent": 40}, "target": {"model": "c"}},
    {"id": "split", "scene": "chat", "target": {"weights": [{"model": "l", "weight": 1}, {"model": "d", "weight": 1}]}},
]


@pytest.fixture
def show(staff):
    client = staff("analyst")

    def show(tab="traffic", **query):
        """The page's blocks by title, and its headline figures by label."""
        catch_up()
        found = {}
        for block in client.get("/admin/", {"tab": tab, **RANGE, **query}).context["blocks"]:
            found |= block.figures if isinstance(block, Headline) else {block.title: block}
        return found

    show.client = client
    return show


def texts(table):
    return {row[0].text: [figure.text for figure in row[1:]] for row in table.rows}


@pytest.fixture
def conversation(set_policy):
    set_policy(items=ITEMS, agents={name: {"tier": tier} for name, tier in AGENTS.items()})
    sizes = zip(AGENTS, (8000, 15_000, 5000, 2000, 20_000), strict=True)
    return [settle(ask(agent=agent, input_tokens=size, max_output_tokens=0), size) for agent, size in sizes]


@pytest.fixture
def mixed(set_policy, api):
    set_policy(items=ITEMS, rules=RULES)
    Version.objects.update(created_at=NOON - timedelta(1))
    api.put("/v1/projects/capped", {})
    api.put("/v1/projects/capped/budgets/all", {"cap_usd": "0.02"})
    for n in range(24):
        record = ask(NOON + timedelta(hours=n), user_id=f"u{n}", scene=("chat", "chat", "agent")[n % 3])
        settled = settle(record, 1000 + n, latency_ms=100 + n, attempts=[Call("d", "error")] * (n % 5 == 0))
        if n % 4 == 0:
            escalating.score(settled, n / 24)
            escalating.escalate(settled, settled.created_at)
    ask(project="capped", model="c"), ask(project="capped", model="c"), ask(project="capped", model="c", wait=False)
    ask(model="nonesuch")
    catch_up()


def test_the_three_tier_conversation_is_a_saving_of_53_5_percent(conversation, show):
    page = show("savings")
    assert [page[name].text for name in ("Saving", "Cost", "All on c")] == ["53.5%", "$0.349", "$0.750"]
    assert texts(page["By tier"])["lite"] == ["3", "15,000", "$0.00375", "$0.225", "98.3%", "900 ms", "6.00 s"]
    assert texts(page["By agent"])["CLI"][4] == "0.0%"
    assert page["Waiting saved"].text == "62.0%"
    assert show("savings", baseline="d")["Saving"].text == "−132.5%"


def test_the_saving_is_net_of_escalations(conversation, show):
    settle(escalating.escalate(conversation[1], NOON).record, 15_000)
    page = show("savings")
    assert (page["Saving"].text, page["All on c"].text, page["Escalations"].text) == ("23.5%", "$0.750", "$0.225")
    assert "53.5%" in page["Escalations"].note


def test_the_baseline_pays_its_own_cache_and_long_context_rates(set_policy, show):
    price = {"input": 10, "output": 20, "cache_read": 1, "above": [{"tokens": 200_000, "input": 20}]}
    set_policy(items=[ITEMS[0], ITEMS[2] | {"price": price}, {"id": "unpriced", "provider": "acme"}])
    for tokens in (Tokens(200_000, 50_000, cache_read=100_000), Tokens(250_000)):
        settle(ask(model="l"), tokens)
    settle(ask(model="unpriced"), 90_000)
    assert show("savings")["All on c"].text == "$7.10"


def test_the_totals_equal_the_ledger_and_the_table(mixed, show):
    cost, credits = money(Entry)
    assert money(Result) == (cost, credits)
    for query in ({}, {"since": "2026-03-10", "until": "2026-03-11"}):
        page = show(**query)
        assert (page["Requests"].text, page["Cost"].text) == (str(Result.objects.count()), usd(cost))
        assert page["Credits billed"].text == f"{credits / 1e9:.2f}"
        assert round(sum(sum(each.values) for each in page["Cost by model"].series) * 1e9) == cost
        for title in ("Requests by model", "Share of each strategy"):
            assert sum(sum(each.values) for each in page[title].series) == Result.objects.count()
    assert show(project="capped")["Requests"].text == "3"
    assert show(scene="agent")["Requests"].text == str(Result.objects.filter(scene="agent").count())


def test_every_count_links_to_that_many_rows(mixed, show):
    counts = set()
    for tab in TABS:
        for name, block in show(tab).items():
            if isinstance(block, Table):
                counts |= {
                    (each.link, each.text)
                    for row in block.rows
                    for each in row[1 : 2 if tab == "spend" else 3]
                    if each.text.isdigit()
                }
            elif isinstance(block, Chart) and block.unit != "usd" and name != "Input tokens":
                counts |= {(each.link, str(sum(each.values))) for each in block.series}
            elif name in ("Requests", "Stopped", "Scored"):
                counts.add((block.link, block.text))
    assert len(counts) > 20
    for link, text in counts:
        assert not link or len(show.client.get(link).context["rows"]) == int(text), link


def test_paused_and_rejected_work_shows_by_reason(mixed, show):
    rows = {tuple(figure.text for figure in row) for row in show(project="capped")["Paused and rejected"].rows}
    assert rows == {('Budget "all" had no room', outcome, "1") for outcome in ("Paused", "Rejected")}


def test_the_margin_shows_the_model_on_which_auto_loses(set_policy, show):
    set_policy(items=ITEMS, rules=[{"id": "big", "condition": {"minInputTokens": 10}, "target": {"model": "c"}}])
    settle(ask(), 1_000_000), settle(ask(input_tokens=10), 1_000_000), settle(ask(model="c"), 1_000_000)
    page = show("margin")
    assert texts(page["By model, the worst first"]) == {
        "c": ["1", "80.00", "$0.800", "$15.00", "−$14.20", "−1775.0%"],
        "l": ["1", "80.00", "$0.800", "$0.250", "$0.550", "68.8%"],
    }
    assert page["Margin"].text == "−$13.65"


def test_splits_show_their_arms_even_after_the_rule_is_gone(mixed, show, set_policy):
    set_policy(items=ITEMS)
    page = show("splits")
    canary, split = texts(page["canary"]), texts(page["split"])
    assert sum(int(canary[arm][0]) for arm in ("In the share", "Outside the share")) == 24
    assert {arm: int(each[0]) for arm, each in split.items()} == {
        item: Result.objects.filter(rule="split", chosen=item).count() for item in "ld"
    }


def test_a_split_that_began_and_ended_inside_the_range_shows_among_many_brief_versions(mixed, show, set_policy):
    for n in range(15):
        set_policy(items=ITEMS, trial={"count": n})
    Version.objects.filter(number__gt=2).update(created_at=NOON + timedelta(1))
    assert set(texts(show("splits")["split"])) == {"l", "d"}


def test_other_models_link_to_their_own_rows(mixed, show, monkeypatch):
    monkeypatch.setattr(frame, "COLORS", 1)
    other = next(each for each in show()["Requests by model"].series if each.label == "Other models")
    rows = [each["row"] for each in show.client.get(other.link).context["rows"]]
    assert (len(rows), {row.item for row in rows}) == (sum(other.values), {"l", "d"})


def test_users_in_trial_link_to_those_users_alone(conversation, show):
    Trial.objects.bulk_create([Trial(user_id="new", used=1), Trial(user_id="old", used=1000)])
    figure = show()["Users in trial"]
    listed = [each.user_id for each in show.client.get(figure.link).context["cl"].result_list]
    assert (figure.text, listed) == ("1", ["new"])


def test_intervals_match_the_textbook():
    values = [2, 4, 4, 4, 5, 5, 7, 9]
    assert intervals.mean(8, sum(values), sum(n * n for n in values)) == pytest.approx((5, 3.2125, 6.7875), abs=0.01)
    assert intervals.rate(0, 10) == pytest.approx((0, 0, 0.2775), abs=1e-4)
    assert intervals.rate(81, 263)[1:] == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert (intervals.mean(1, 3, 9), intervals.mean(0, 0, 0)) == ((3, None, None), None)


def test_policy_changes_are_placed_on_the_time_axis(mixed, show):
    marks = show.client.get("/admin/", RANGE).context["axis"]["marks"]
    assert [(mark["number"], mark["at"]) for mark in marks] == [(1, 1.5), (2, 1.5)]


def test_a_change_with_no_note_is_marked_with_its_summary(mixed, show):
    Version.objects.update(note="", summary="Added 2 rules")
    assert show.client.get("/admin/", RANGE).context["axis"]["marks"][-1]["note"] == "Added 2 rules"


@pytest.mark.parametrize(
    ("since", "ticks"), [("2026-03-12", ["Mar 12", "01:00"]), ("2025-01-01", ["Jan 1, 2025", "Jan 2, 2025"])]
)
def test_the_axis_names_the_day_among_hours_and_the_year_in_a_long_range(conversation, show, since, ticks):
    assert show.client.get("/admin/", RANGE | {"since": since}).context["axis"]["ticks"][:2] == ticks


@pytest.mark.parametrize("tab", TABS)
def test_a_tab_takes_few_queries_and_none_on_the_results(mixed, show, tab, django_assert_max_num_queries):
    with django_assert_max_num_queries(30) as queries:
        assert show.client.get("/admin/", RANGE | {"tab": tab}).status_code == 200
    assert not [each for each in queries.captured_queries if "audit_result" in each["sql"]]
    assert show.client.get("/admin/", {"tab": tab, "since": "2020-01-01", "until": "2020-01-01"}).status_code == 200


@pytest.mark.parametrize(
    "query",
    [{"since": "soon"}, {"until": "2026-03-01"}, {"since": "0001-01-01"}, {"project": "gone"}, {"scene": "x"}]
    + [{"since": "9999-12-31", "until": "9999-12-31"}],
)
def test_a_bad_range_or_filter_is_explained(conversation, show, query):
    assert b'role="alert"' in show.client.get("/admin/", RANGE | query).content


def test_names_from_callers_stay_text(set_policy, show):
    set_policy(items=[ITEMS[0] | {"name": "</script><b>"}])
    settle(ask(agent="<b>&x=1"))
    catch_up()
    for tab in TABS:
        assert b"<b>" not in show.client.get("/admin/", RANGE | {"tab": tab}).content
    assert len(show.client.get(show("savings")["By agent"].rows[0][1].link).context["rows"]) == 1


def test_an_empty_installation_shows_first_steps_that_lead_somewhere(staff):
    client = staff("operator")
    steps = client.get("/admin/").content.decode().partition("No request has been routed yet")[2].partition("</ol>")[0]
    links = [unescape(each) for each in re.findall(r'href="([^"]*)"', steps)]
    assert [client.get(link).status_code for link in links] == [200] * 6


def test_it_warns_when_nothing_keeps_it_up_to_date(conversation, show):
    assert b"seconds behind" in show.client.get("/admin/").content
    catch_up()
    assert b"seconds behind" not in show.client.get("/admin/").content


def test_staff_with_no_role_see_no_figures(conversation, staff):
    assert "blocks" not in staff().get("/admin/", RANGE).context


def test_the_first_steps_are_ticked_off_until_a_request_is_routed(staff, set_policy):
    client = staff("operator")

    def ticked():
        return client.get("/admin/").text.count('class="rp-badge good"')

    assert ticked() == 0
    set_policy(items=ITEMS)
    assert ticked() == 2
    set_policy(items=ITEMS, rules=RULES)
    caller = Api("service")
    assert ticked() == 4
    caller.route(model="auto", user_id="first-user", input_tokens=1200), catch_up()
    assert "steps" not in client.get("/admin/").context
