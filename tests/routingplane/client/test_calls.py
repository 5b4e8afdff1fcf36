import subprocess
import sys
import threading
from decimal import Decimal

import pytest
from openai.types import CompletionUsage

from routingplane.client import Client, NotRunnable, RoutingplaneError, StillPaused
from tests.support.processes import free_port

USAGE = CompletionUsage(prompt_tokens=1000, completion_tokens=500, total_tokens=1500)


@pytest.fixture(scope="module")
def client(embedded):
    items = [
        {"id": name, "provider": "acme", "tier": name.removesuffix("-one"), "price": {"input": 1, "output": 2}}
        for name in ("lite-one", "craft-one")
    ]
    embedded.publish({"providers": [{"id": "acme"}], "items": items, "tiers": {"lite": "lite-one"}})
    return Client(embedded.url, embedded.create_key("service"))


@pytest.fixture
def cap(embedded, client):
    embedded.api.put("/v1/projects/capped", {})
    return lambda usd: embedded.api.put("/v1/projects/capped/budgets/all", {"cap_usd": usd})


def test_a_call_is_routed_reported_scored_and_escalated(client):
    with client.run(model="lite", user_id="ann") as call:
        settlement = call.report(USAGE)
    assert (call.selected.item, settlement.cost_usd) == ("lite-one", Decimal("0.002"))
    client.feedback(call.decision.id, 0.1)
    with client.running(client.escalate(call.decision.id)) as second:
        assert second.report({"input_tokens": 1, "output_tokens": 1}).item == "craft-one"


def test_an_exception_cancels(client):
    with pytest.raises(ZeroDivisionError), client.run() as call:
        raise ZeroDivisionError
    assert client.decision(call.decision.id).status == "cancelled"


def test_a_report_that_is_refused_does_not_cancel_what_was_spent(client):
    with pytest.raises(RoutingplaneError) as error, client.run() as call:
        call.report({"words": 3})
    assert (error.value.status, error.value.param) == (400, "usage")
    assert client.decision(call.decision.id).status == "run"


def test_leaving_without_a_report_warns(client):
    with pytest.warns(UserWarning, match="No usage was reported"), client.run():
        pass


def test_a_rejection_raises_with_its_reason(client):
    with pytest.raises(NotRunnable, match="nonesuch") as error, client.run(model="nonesuch"):
        pass
    assert error.value.code == "unknown_model"


def test_a_paused_call_is_given_up_after_its_patience_or_runs_once_there_is_room(client, cap):
    cap("0.000001")
    with pytest.raises(StillPaused) as error, client.run(project="capped", patience=0.2):
        pass
    assert client.decision(error.value.decision.id).status == "cancelled"
    paused = client.route(project="capped")
    assert paused.waiting.budget == "all"
    threading.Timer(0.2, cap, ["1"]).start()
    with client.running(paused, patience=20) as call:
        assert call.report(USAGE).usage.output_tokens == 500


def test_only_what_is_safe_to_repeat_is_tried_again(monkeypatch):
    pauses = []
    monkeypatch.setattr("routingplane.client.transport.time.sleep", pauses.append)
    away = Client(f"http://127.0.0.1:{free_port()}", "key", retries=2)
    with pytest.raises(RoutingplaneError, match="No answer"):
        away.route()
    assert pauses == []
    with pytest.raises(RoutingplaneError):
        away.route(action_result_id="a")
    assert pauses == [0.25, 0.5]


def test_it_imports_no_django():
    subprocess.run(
        [sys.executable, "-c", "import sys, routingplane.client; sys.exit('django' in sys.modules)"], check=True
    )
