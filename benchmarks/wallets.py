"""What more budgets and a wallet cost a call."""

from collections.abc import Iterator

from benchmarks import load
from benchmarks.report import Result
from benchmarks.stage import CHAT, Stage, chats, target_on

USERS = 200
_URL = "/v1/projects/prepaid"
_BUDGETS = {"user": {"per_user": True}, "key": {"per_key": True}, "team": {"only": {"metadata": {"team": ["search"]}}}}


def wallets(stage: Stage) -> Iterator[Result]:
    """Gateway calls a second under three budgets and a wallet, beside those under one budget."""
    api, bodies = stage.deployment.api, chats(users=USERS)
    replies = [api.put(_URL, {"prepaid": True})]
    replies += [api.put(f"{_URL}/budgets/{name}", {"cap_usd": "1000000", **terms}) for name, terms in _BUDGETS.items()]
    grant = {"credits": "1000000", "reference": "first"}
    replies += [api.post(f"{_URL}/wallets/{body['user']}/grants", grant) for body in bodies]
    assert {reply.status for reply in replies} == {200}, replies
    key = api.post("/v1/keys", {"name": "wallets", "project": "prepaid", "metadata": {"team": "search"}})["key"]
    many, one = target_on(stage.deployment, CHAT, bodies, key), stage.ours(CHAT, bodies, budgeted=True)
    for target in (many, one):
        # A user's first call opens their balance, and later ones do not.
        load.latencies(target, USERS)
    rates = stage.rates({"many": many, "one": one})
    assert all(float(api.get(f"{_URL}/budgets/{name}")["spent_usd"]) > 0 for name in _BUDGETS), "nothing was booked"
    assert float(api.get(f"{_URL}/wallets/{bodies[0]['user']}")["balance_credits"]) < 1_000_000, "no wallet paid"
    measure = "Gateway rate under three budgets and a wallet, to that under one budget"
    yield load.ratio(measure, rates["many"], rates["one"], at_least=0.7)
