"""Whatever happens to decisions, every report gives the ledger's figures."""

import csv
import io
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from random import Random

import pytest

from billing import statements
from billing.corrections import Terms
from billing.models import Entry
from billing.spend import rollup
from billing.spend.measures import total
from billing.spend.query import Selection, totals
from routingplane.audit import retention, rollups
from routingplane.pipeline import repricing, settling
from routingplane.workbench.dashboard.blocks import Headline, usd
from rules.engine.document import Rates
from rules.engine.money import NANO
from tests.billing.world import DAY, HOUR, ITEMS, NOW, RULES, ask, budget, cancel, project, settle, tokens, turn
from tests.billing.world import world as world

MONTH = {"since": "2031-03-01", "until": "2031-03-31"}
MODELS = ("dollar", "dime", "unpriced")


@pytest.fixture
def analyst(staff):
    return staff("analyst")


def dashboard(client, tab, **query):
    found = {}
    for block in client.get("/admin/", {"tab": tab, **MONTH, **query}).context["blocks"]:
        found |= block.figures if isinstance(block, Headline) else {block.title: block}
    return found


def downloaded(client, url, **query):
    return list(csv.DictReader(io.StringIO(b"".join(client.get(url, query).streaming_content).decode("utf-8-sig"))))


def nanos(text):
    return int(Decimal(text or 0) * NANO)


def nonzero(pairs):
    sums = Counter()
    for group, amount in pairs:
        sums[group or ""] += amount or 0
    return {group: amount for group, amount in sums.items() if amount}


def reprice(item, now, **rates):
    given = {name: Rates(input=str(rate), output=str(rate)) for name, rate in rates.items()}
    return repricing.reprice(Terms(item, NOW.date(), now.date(), **given), now, "fay", "Wrong price", now)


def fail_over(record, now, to):
    return settle(record, 0.7, now, item=to, attempts=[settling.Attempt("dollar", "error", tokens(333))])


def live_a_little(draw):
    """Calls, failovers, cancellations, expiries, late reports and repricing, in any order. Returns the time."""
    now, unsettled = NOW, []
    for _ in range(45):
        now += timedelta(minutes=draw.choice([1, 1, 20, 400]))
        turn(now)
        if (step := draw.random()) < 0.4 or not unsettled:
            request = {"project": draw.choice(["default", "capped"]), "user_id": draw.choice(["ann", "bob", None])}
            metadata = draw.choice([None, {"team": "ads"}, {"team": "search"}])
            unsettled.append(ask(draw.randrange(1, 999) / 1000, now, "auto", metadata=metadata, **request))
        elif step < 0.8:
            record = unsettled.pop(draw.randrange(len(unsettled)))
            served = draw.choice([each.item for each in record.decision.fallbacks])
            fail_over(record, now, served) if draw.random() < 0.6 else settle(record, 0.123, now)
        elif step < 0.85:
            cancel(ask(1, now, project="capped"), now)
        elif step < 0.95:
            reprice(draw.choice(MODELS), now, price=draw.randrange(1, 900))
        else:
            reprice("auto", now, credits=draw.randrange(1, 900))
        if draw.random() < 0.15:
            rollup.fold()
    turn(now + 2 * HOUR)
    rollups.fold()
    return now


@pytest.mark.parametrize("seed", range(4))
def test_the_dashboard_statements_exports_and_api_equal_the_ledger(world, api, analyst, seed):
    project("capped"), budget(1000, project="capped")
    now = live_a_little(Random(seed))
    entries = list(Entry.objects.filter(kind__in=Entry.SPENDING_KINDS))
    readers = {
        "project": ("project", "project", lambda each: each.project),
        "user": ("user", "user_id", lambda each: each.user_id),
        "model": ("item", "item", lambda each: each.item),
        "requested": ("requested", "requested", lambda each: each.requested),
        "key": ("key", "key_id", lambda each: each.key_id),
        "metadata.team": ("metadata.team", "metadata.team", lambda each: (each.metadata or {}).get("team")),
    }
    exported = downloaded(analyst, "/admin/audit/result/", export="csv")
    for column in ("project", "user_id"):
        for name, field in (("cost_usd", "cost"), ("credits", "credits")):
            booked = nonzero((getattr(each, column), getattr(each, field)) for each in entries)
            assert nonzero((row[column], nanos(row[name])) for row in exported) == booked
    assert sum(row["unpriced"] == "True" for row in exported) == total(totals(Selection()).values()).unpriced_calls

    if seed % 2:
        assert retention.prune(now + 10 * DAY, days=1)
    for by, (group_by, column, read) in readers.items():
        cost, credits = (nonzero((read(each), getattr(each, name)) for each in entries) for name in ("cost", "credits"))
        data = api.get(f"/v1/spend?group_by={group_by}&since=2031-03-01&until=2031-04-01").json()["data"]
        assert nonzero((each["group"], nanos(each["cost_usd"])) for each in data) == cost
        assert nonzero((each["group"], nanos(each["credits"])) for each in data) == credits
        *lines, last = downloaded(analyst, "/admin/money/statements/", month="2031-03", by=by, csv="file")
        assert nonzero((line[column], nanos(line["cost_usd"])) for line in lines) == cost
        assert (last["month"], nanos(last["credits_billed"])) == ("Total", sum(credits.values()))
        *_, chart, table = dashboard(analyst, "spend", by=by).values()
        assert {usd(amount) for amount in cost.values()} <= {row[5].text for row in table.rows}
        assert round(sum(sum(each.values) for each in chart.series) * NANO) == sum(cost.values())
    in_file = downloaded(analyst, "/admin/billing/entry/", export="csv", **MONTH)
    on_page = analyst.get("/admin/billing/entry/", MONTH).context["totals"]
    assert sum(nanos(row["cost_usd"]) for row in in_file) == on_page["cost_sum"] == sum(cost.values())
    assert sum(nanos(row["credits"]) for row in in_file) == on_page["credits_sum"] == sum(credits.values())
    by_model = nonzero((each.item, each.cost) for each in entries)
    series = dashboard(analyst, "traffic")["Cost by model"].series
    assert {each.label: round(sum(each.values) * NANO) for each in series} == by_model

    (line,) = statements.lines(NOW.date(), "project", "capped")
    assert line["expired_estimates_usd"] == sum(
        nanos(row["cost_usd"]) for row in exported if row["status"] == "expired"
    )


def test_a_call_that_an_unpriced_fallback_served_is_no_saving_and_no_profit_until_it_is_priced(world, analyst):
    fail_over(ask(1, model="auto"), NOW, "unpriced")
    turn(), rollups.fold()
    assert dashboard(analyst, "savings")["Cost"].note == "0 settled calls"
    assert dashboard(analyst, "traffic")["Cost"].note == "without 1 unpriced"
    assert dashboard(analyst, "margin")["Margin"].text == "−$0.333"
    reprice("auto", NOW + HOUR, credits=100_000)
    rows = dashboard(analyst, "margin")["By model, the worst first"].rows
    assert {row[0].text: (row[3].text, row[5].text) for row in rows}["unpriced"] == ("$0.700", "unknown")
    reprice("unpriced", NOW + 2 * HOUR, price=100)
    rollups.fold()
    assert dashboard(analyst, "savings")["Cost"].note == "1 settled call"
    assert dashboard(analyst, "margin")["Margin"].text == "$0.297"


def test_a_new_value_for_credits_leaves_past_margins_alone(world, analyst):
    settle(ask(1000, model="auto"), 1000)
    world(items=ITEMS, rules=RULES, billing={"usd_per_credit": 5})
    settle(ask(1000, model="auto"), 1000)
    assert dashboard(analyst, "margin")["Billed"].text == "$400.80"


def test_an_estimate_booked_at_expiry_is_shown_as_one(world, analyst):
    budget(10)
    settle(ask(1), 1), ask(2)
    turn(NOW + HOUR), rollups.fold()
    cost = dashboard(analyst, "traffic")["Cost"]
    assert (cost.text, cost.note) == ("$3.00", "$2.00 estimated at expiry")
    assert len(analyst.get("/admin/audit/result/", {"only": "estimated"}).context["rows"]) == 1


def test_a_statement_file_names_its_project_and_zone_and_ends_with_the_total(world, analyst):
    last_evening = NOW.replace(day=31, hour=18)
    settle(ask(1, last_evening), 1, last_evening), settle(ask(2, last_evening + HOUR), 2, last_evening + HOUR)
    rollup.fold()
    query = {"month": "2031-03", "project": "default", "zone": "Asia/Kolkata", "by": "key", "csv": "file"}
    assert (
        "statement-2031-03-default-by-key.csv" in analyst.get("/admin/money/statements/", query)["Content-Disposition"]
    )
    rows = downloaded(analyst, "/admin/money/statements/", **query)
    assert [(row["month"], row["project"], row["cost_usd"], row["timezone"]) for row in rows] == [
        (month, "default", "1", "Asia/Kolkata") for month in ("2031-03", "Total")
    ]
