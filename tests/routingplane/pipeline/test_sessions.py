from datetime import UTC, datetime, timedelta

import pytest

from billing import projects
from routingplane.audit.record import Call
from routingplane.core.threads import run_inline
from routingplane.pipeline import settling
from routingplane.pipeline.routing import GatewayRequest, RouteRequest, route
from routingplane.pipeline.sessions import marks, store
from routingplane.pipeline.sessions.marks import Marks
from rules.engine.pricing import Tokens
from rules.engine.request import GatewayFacts, StrictNeeds

NOW = datetime(2031, 3, 12, tzinfo=UTC)
CACHED = {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75, "cache_write_1h": 6}


class Talk:
    """Gateway calls in a project of their own, on a clock that the test moves."""

    def __init__(self, project):
        projects.save_project(project, projects.ProjectTerms())
        self.project, self.now = project, NOW

    def ask(self, opening, model="pool", size=5000, *, after=5, turns=0, tools=True, **request):
        self.now += timedelta(seconds=after)
        asked = RouteRequest(model, project=self.project, input_tokens=size, needs=StrictNeeds(tools=tools), **request)
        gateway = GatewayRequest(1000, GatewayFacts("chat"), opening=opening.encode(), turns=turns)
        self.routed, self.turns = run_inline(route(asked, gateway=gateway, now=self.now)), turns
        return self.routed.record.decision.selected.item

    def settle(self, item=None, **cache):
        record = self.routed.record
        call = Call(item or record.decision.selected.item, "ok", Tokens(record.request.input_tokens, 40, **cache))
        run_inline(settling.settle(record, call, now=self.now))

    def warm_on(self):
        session = self.routed.record.facts.session
        return session and session.item

    def marks(self, **preamble):
        record = self.routed.record
        return marks.choose(record, self.routed.policy, record.decision.selected.item, turns=self.turns, **preamble)


@pytest.fixture
def talk(set_policy, name):
    usual = {"protocol": "messages", "base_url": "http://127.0.0.1:9"}
    providers = [{"id": cache, "cache": cache, **usual} for cache in ("auto", "1h", "off")]
    real = [("a", "auto", CACHED), ("b", "auto", CACHED), ("hour", "1h", CACHED), ("never", "off", CACHED)]
    real.append(("plain", "auto", {"input": 1, "output": 5}))
    items = [{"id": id, "provider": at, "price": price, "capabilities": ["tools"]} for id, at, price in real]
    items.append({"id": "pool", "provider": "system", "target": {"models": ["a", "b"]}})
    items.append({"id": "thrifty", "provider": "system", "target": {"cheapest": ["a", "plain"]}})
    set_policy(providers=providers, items=items)
    return Talk(name)


def test_a_session_stays_on_the_item_that_served_until_its_cache_lapses(either_store, talk):
    served = "b" if talk.ask("one") == "a" else "a"
    talk.settle(served, cache_write=5000)
    assert {talk.ask("one", after=20) for _ in range(14)} == {served}
    talk.ask("one", after=30)
    assert talk.warm_on() is None


def test_an_hours_cache_stays_one_when_it_is_only_read(either_store, talk):
    item = talk.ask("one")
    talk.settle(cache_write=5000, cache_write_1h=5000)
    talk.ask("one", after=3000)
    talk.settle(cache_read=5000)
    talk.ask("one", after=3000)
    assert talk.warm_on() == item


def test_a_side_call_on_another_model_leaves_the_session_warm(either_store, talk):
    item = talk.ask("one")
    talk.settle()
    talk.ask("one", "hour")
    talk.settle()
    assert {talk.ask("one") for _ in range(10)} == {item}


@pytest.mark.parametrize(("model", "size"), [("a", 1023), ("plain", 5000)])
def test_a_small_call_or_an_item_with_no_cache_price_warms_nothing(talk, model, size):
    talk.ask("one", model, size)
    talk.settle()
    talk.ask("one")
    assert talk.warm_on() is None


def test_sessions_never_cross_projects(talk):
    talk.ask("one", session_id="shared")
    talk.settle()
    other = Talk(f"{talk.project}-other")
    other.ask("one", session_id="shared"), talk.ask("another opening", session_id="shared")
    assert (other.warm_on(), bool(talk.warm_on())) == (None, True)


def converse(talk, opening, model, turns, pause=5):
    for turn in range(turns):
        item = talk.ask(opening, model, 20_000 + 200 * turn, turns=turn, after=pause)
        talk.settle(**{"cache_read": 19_800 + 200 * turn, "cache_write": 200} if turn and item != "plain" else {})
    return item


def test_cheapest_pays_for_the_first_cache_write_once_like_traffic_goes_on(talk):
    assert talk.ask("first of all", "thrifty") == "plain"
    assert converse(talk, "long", "thrifty", 16) == "a"
    assert talk.ask("new", "thrifty", 20_000) == "a"
    assert talk.ask("a single question", "thrifty", 20_000, tools=False) == "plain"


def test_a_conversation_is_marked_and_a_single_question_is_not(talk):
    found = []
    for how in ({"tools": False}, {"tools": False, "turns": 1}, {}, {"turns": 1, "size": 1000}):
        talk.ask("one", "a", **how)
        found.append(talk.marks())
    assert found == [None, Marks("5m"), Marks("5m"), None]


def test_first_requests_with_tools_are_no_longer_marked_once_they_prove_to_be_single(talk):
    for number in range(12):
        talk.ask(f"single {number}", "a", after=60)
        talk.settle()
    assert talk.marks() is None


def test_a_providers_own_setting_wins(talk):
    found = [
        (talk.ask("one", item, tools=False, turns=turns), talk.marks())[1]
        for item, turns in (("hour", 0), ("never", 1))
    ]
    assert found == [Marks("1h"), None]


def test_marks_last_an_hour_where_conversations_pause_that_long(talk):
    converse(talk, "quick", "a", 6)
    assert talk.marks() == Marks("5m")
    converse(talk, "slow", "a", 6, pause=900)
    assert talk.marks() == Marks("1h")


def test_marks_stop_where_what_is_written_is_never_read(talk):
    for turn in range(23):
        talk.ask("rewritten", "a", turns=turn)
        talk.settle(cache_write=5000)
    assert talk.marks() is None


def test_a_system_text_that_single_questions_share_is_marked_from_its_second_use(talk):
    found = []
    for question in ("first", "second"):
        talk.ask(question, "a", tools=False)
        found.append(talk.marks(preamble=b"shared", preamble_tokens=4000))
    assert found == [None, Marks("5m", preamble_only=True)]


@pytest.mark.services
def test_redis_keeps_a_bounded_number_of_sessions_and_forgets_them(in_redis):
    session, keys = store.Session(1, 0, "a", 0, {}), [b"\0\0%012d" % n for n in range(store.BUCKET_SIZE + 20)]
    in_redis.hset(bucket := "routingplane:sessions:0", "expired", "1000000000")
    for key in keys:
        run_inline(store.put(key, session))
    assert (in_redis.hlen(bucket), in_redis.hexists(bucket, "expired")) == (store.BUCKET_SIZE, False)
    assert (run_inline(store.get(keys[-1])), 0 < in_redis.ttl(bucket) <= store.KEPT_SECONDS) == (session, True)
