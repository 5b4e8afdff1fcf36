from datetime import UTC, datetime

import pytest

from routingplane.audit import observed, writer

ITEMS = [
    {"id": "claims-fast", "provider": "acme", "tier": "lite", "latency_ms": 100},
    {"id": "is-fast", "provider": "acme", "tier": "craft", "latency_ms": 900},
]


def serve(api, latency_ms, **request):
    path = f"/v1/decisions/{api.route(**request)['id']}"
    api.post(f"{path}/usage", {"usage": {"input_tokens": 1, "output_tokens": 1}, "latency_ms": latency_ms})
    return path


@pytest.fixture(autouse=True)
def _fastest(set_policy):
    set_policy(items=ITEMS, rules=[{"id": "quick", "target": {"fastest": True}}])


def test_a_fastest_target_goes_by_what_was_observed(api):
    assert api.route(model="auto")["selected"]["item"] == "claims-fast"
    for latency in (4000, 5000, 50):
        serve(api, latency, model="claims-fast")
    writer.drain()
    observed.measure(datetime.now(UTC))
    assert api.route(model="auto")["selected"]["item"] == "is-fast"


def test_only_the_latest_requests_count(api, monkeypatch):
    monkeypatch.setattr(observed, "SAMPLE", 5)
    for latency in (9000, 9000, 9000, 9000, 10, 20, 30):
        path = serve(api, latency, model="claims-fast", agent="Explore")
    api.post(f"{path}/escalate")
    writer.drain()
    observed.measure(datetime.now(UTC))
    assert observed.observed.get() == observed.Observed({"claims-fast": 25}, {"Explore": 0.11})
