from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from routingplane.client import Client, RoutingplaneError
from tests.support.processes import eventually, free_port

TOMORROW = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)


@pytest.fixture(scope="module")
def plane(embedded):
    rates = {"price": {"input": 1, "output": 2}, "credits": {"input": 100, "output": 200}}
    items = [{"id": name, "provider": "acme", **rates} for name in ("one", "two")]
    embedded.publish({"providers": [{"id": "acme"}], "items": items})
    return Client(embedded.url, embedded.key)


def test_a_key_is_made_changed_rotated_and_revoked(plane, embedded):
    made = plane.keys.create("client's own", models=["one"], rpm=600, expires_at=TOMORROW)
    assert made.key not in repr(made)
    assert [each.id for each in Client(embedded.url, made.key).models()] == ["one"]
    changed = plane.keys.change(made.id, rpm=None, tpm=5000)
    assert (changed.rpm, changed.tpm, changed.models, changed.expires_at) == (None, 5000, ["one"], TOMORROW)
    rotated = Client(embedded.url, plane.keys.rotate(made.id).key)
    assert rotated.route().key.id == made.id
    assert plane.keys.revoke(made.id).status == plane.keys.get(made.id).status == "revoked"
    with pytest.raises(RoutingplaneError) as error:
        rotated.models()
    assert error.value.status == 401


def test_a_list_goes_on_past_its_first_page(plane):
    made = [plane.keys.create("one of many").id for _ in range(101)]
    assert [each.id for each in plane.keys.list(name="one of many")] == made


def test_a_call_shows_in_the_budget_the_wallet_and_the_spend(plane, embedded):
    project, user = "client shop", "eu/ann?"
    assert plane.projects.put(project, prepaid=True) == plane.projects.get(project)
    assert project in [each.id for each in plane.projects.list()]
    key = plane.keys.create("shopper", project=project, user_id=user, metadata={"team": "search"})
    only = {"metadata": {"team": ["search"]}}
    plane.budgets.put(project, "each", 1, per_key=True, only=only, caps={key.id: Decimal("2.5")})
    for _ in range(2):
        wallet = plane.wallets.grant(project, user, 10, reference="order-1", expires_at=TOMORROW, reason="Bought")
    assert (wallet.balance_credits, wallet.expiring[0].expires_at) == (10, TOMORROW)

    with Client(embedded.url, key.key).run(model="one") as call:
        call.report({"input_tokens": 1000, "output_tokens": 500})
    budget = plane.budgets.get(project, "each", key=key.id)
    assert (budget.cap_usd, budget.spent_usd, budget.only["metadata"]) == (2.5, Decimal("0.002"), only["metadata"])
    assert plane.wallets.get(project, user).balance_credits == Decimal("9.8")
    (team,) = plane.spend("metadata.team", project=project, until=TOMORROW, since=TOMORROW.date() - timedelta(2))
    assert (team.group, team.calls, team.cost_usd, team.credits) == ("search", 1, Decimal("0.002"), Decimal("0.2"))
    assert eventually(lambda: [each.id for each in plane.decisions(key=key.id)]) == [call.decision.id]
    assert list(plane.budgets.list(project, key=key.id)) == [budget]
    plane.budgets.delete(project, "each")
    assert list(plane.budgets.list(project)) == []


def test_a_lost_answer_never_makes_a_second_key_but_a_grant_is_tried_again(monkeypatch):
    pauses = []
    monkeypatch.setattr("routingplane.client.transport.time.sleep", pauses.append)
    away = Client(f"http://127.0.0.1:{free_port()}", "key", retries=1)
    for attempt in (lambda: away.keys.create("k"), lambda: away.keys.rotate("key-1")):
        with pytest.raises(RoutingplaneError):
            attempt()
    assert pauses == []
    with pytest.raises(RoutingplaneError):
        away.wallets.grant("shop", "ann", 1, reference="order-1")
    assert pauses == [0.25]
