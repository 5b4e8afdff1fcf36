"""The audit and the reports know who asked, through which door, for which virtual model, and with what cache."""

import json
import uuid
from datetime import timedelta

import pytest

from routingplane.access.caller import Caller
from routingplane.audit.record import Call
from routingplane.core.threads import run_inline
from routingplane.pipeline import settling
from routingplane.pipeline.routing import GatewayRequest, RouteRequest, route
from rules.engine.pricing import Tokens
from rules.engine.request import GatewayFacts
from tests.routingplane.audit.test_metrics import reading
from tests.routingplane.audit.traffic import NOON, ask, catch_up

TABLE = "/admin/audit/result/"
PRICE = {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75}
LAPTOP = Caller("key-7", "<b>laptop", metadata={"team": 'a "b" (c)', "plan": "pro"})


@pytest.fixture
def policy(set_policy):
    deployments = [{"id": name, "provider": "acme", "price": PRICE} for name in ("east", "west")]
    pool = {"id": "coder", "name": "Coder", "provider": "system", "target": {"model": "east", "fallbacks": ["west"]}}
    set_policy(providers=[{"id": "acme", "base_url": "https://example.org/v1"}], items=[*deployments, pool])


@pytest.fixture
def turns(policy):
    return converse()


def converse():
    """Three turns: the first writes the cache, the second reads it, and the third fails over and writes it again."""
    asked = RouteRequest(model="coder", session_id=uuid.uuid4().hex, input_tokens=100_000, max_output_tokens=0)
    written, read = Tokens(100_000, cache_write=100_000), Tokens(100_000, cache_read=100_000)
    records = []
    for minute, (item, tokens) in enumerate((("east", written), ("east", read), ("west", written))):
        now = NOON + timedelta(minutes=minute)
        record = run_inline(route(asked, LAPTOP, gateway=GatewayRequest(0, GatewayFacts("messages")), now=now)).record
        records.append(run_inline(settling.settle(record, Call(item, "ok", tokens), estimated=minute == 2, now=now)))
    ask(model="east", metadata={"note": '","team":"ads', "team": "other"})
    catch_up()
    return [each.id for each in records]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"key": "key-7"}, [0, 1, 2]),
        ({"key": "key-8"}, []),
        ({"requested": "coder", "protocol": "messages"}, [0, 1, 2]),
        ({"protocol": "chat"}, []),
        ({"warmth": "cold"}, [0]),
        ({"warmth": "stayed"}, [1]),
        ({"warmth": "switched"}, [2]),
        ({"only": "estimated"}, [2]),
        ({"metadata": 'team=a "b" (c)'}, [0, 1, 2]),
        ({"metadata": "plan=pro"}, [0, 1, 2]),
        ({"metadata": "plan=pr"}, []),
        ({"metadata": "team=ads"}, []),
    ],
)
def test_the_list_filters_by_them(turns, staff, query, expected):
    rows = staff("analyst").get(TABLE, query).context["rows"]
    assert sorted(each["row"].id for each in rows) == [turns[n] for n in expected]


def test_the_api_filters_by_key(turns, api):
    assert sorted(each["id"] for each in api.get("/v1/decisions?key=key-7").json()["data"]) == turns


def test_the_export_and_the_decision_s_page_have_them(turns, staff):
    client = staff("analyst")
    last = json.loads(b"".join(client.get(TABLE, {"export": "jsonl", "warmth": "switched"}).streaming_content))
    wanted = {
        "key_id": "key-7",
        "key_name": "<b>laptop",
        "protocol": "messages",
        "requested": "coder",
        "estimated": True,
    }
    assert last.items() >= wanted.items()
    page = client.get(f"{TABLE}{turns[2]}/").text
    for words in ("&lt;b&gt;laptop", "The gateway: Messages", "100,000 tokens were cached on east", "cache write 3.75"):
        assert words in page


def test_the_dashboard_shows_what_caching_saved_and_switching_lost(turns, staff):
    query = {"tab": "caching", "since": "2026-03-10", "until": "2026-03-10"}
    tables = staff("analyst").get("/admin/", query).context["blocks"][3:5]
    figures = ["3", "300,000", "33.3%", "$0.780", "$0.120", "1", "$0.345"]
    assert [[each.text for each in table.rows[0]] for table in tables] == [["Coder", *figures], ["default", *figures]]


def test_metrics_count_them(policy, api):
    def counts():
        text = api.get("/metrics").content.decode()
        return [
            reading(text, "requests_total", protocol="messages", requested="coder", warmth="stayed") or 0,
            reading(text, "tokens_total", model="east", kind="cache_read") or 0,
            reading(text, "estimated_calls_total", model="west") or 0,
        ]

    before = counts()
    converse()
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [2, 100_000, 1]
