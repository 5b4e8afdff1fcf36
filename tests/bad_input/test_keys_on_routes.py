"""Every route with every kind of key, aimed at the key's own things and at another tenant's."""

import itertools
from typing import Any, NamedTuple

import pytest

from tests.bad_input.urls import api_routes
from tests.support.processes import eventually


class Tenant(NamedTuple):
    project: str
    user: str


OWN = Tenant("ownproject", "ownuser")
OTHER_PROJECT, OTHER_USER = Tenant("foreignproject", OWN.user), Tenant(OWN.project, "foreignuser")


class Kind(NamedTuple):
    role: str
    project: str | None = None
    user_id: str | None = None


KINDS = [
    Kind("operator"),
    *(Kind(*each) for each in itertools.product(("service", "analyst"), (None, OWN.project), (None, OWN.user))),
]


class Route(NamedTuple):
    """`roles` may use it, as may an operator. `project` and `user` say what a key that is bound to one gets."""

    address: str
    roles: tuple[str, ...] = ()
    project: str = ""
    user: str = ""
    body: Any = None
    succeeds: int = 200


# Another's object is a 404. Naming another is a 403. Or the route is closed to a bound key, whatever it asks.
HIDDEN, REFUSED, CLOSED = "hidden", "refused", "closed"
ANYONE, SERVICE, ANALYST, READERS = ("anyone",), ("service",), ("analyst",), ("service", "analyst")
WHO = {"project": "{project}", "user_id": "{user}"}
SAID = [{"role": "user", "content": "Hi"}]
BUDGETS, WALLET = "/v1/projects/{project}/budgets", "/v1/projects/{project}/wallets/{user}"
JUDGE = "/v1/projects/{project}/judge"


def gateway(address, **body):
    return Route(address, SERVICE, REFUSED, REFUSED, {"routing": WHO, **body})


def on_decision(action, body, decision="{decision}"):
    return Route(f"/v1/decisions/{decision}/{action}", SERVICE, HIDDEN, HIDDEN, body)


TABLE = {
    "GET /healthz": [Route("/healthz", ANYONE)],
    "GET /readyz": [Route("/readyz", ANYONE)],
    "GET /v1/ping": [Route("/v1/ping", ANYONE)],
    "POST /v1/ping": [Route("/v1/ping", ANYONE, body={})],
    "GET /v1/schema": [Route("/v1/schema", ANYONE)],
    "GET /v1/docs": [Route("/v1/docs", ANYONE)],
    "GET /metrics": [Route("/metrics", READERS, CLOSED, CLOSED)],
    "POST /v1/route": [Route("/v1/route", SERVICE, REFUSED, REFUSED, WHO)],
    "POST /v1/chat/completions": [gateway("/v1/chat/completions", model="cheap", messages=SAID)],
    "POST /v1/responses": [gateway("/v1/responses", model="cheap", input="Hi")],
    "POST /v1/messages": [gateway("/v1/messages", model="cheap", messages=SAID, max_tokens=10)],
    "POST /v1/messages/count_tokens": [gateway("/v1/messages/count_tokens", model="cheap", messages=SAID)],
    "POST /v1/embeddings": [gateway("/v1/embeddings", model="nonesuch", input="Hi")._replace(succeeds=404)],
    "POST /v1/select": [gateway("/v1/select", query="Which?", candidates=[{"id": 1, "text": "This"}])],
    "GET /v1/decisions": [
        Route("/v1/decisions?limit=1000", READERS),
        Route("/v1/decisions?limit=1&project={project}&user_id={user}", READERS, REFUSED, REFUSED),
    ],
    "GET /v1/decisions/<str:id>": [Route("/v1/decisions/{decision}", READERS, HIDDEN, HIDDEN)],
    "POST /v1/decisions/<str:id>/usage": [on_decision("usage", {"usage": {"input_tokens": 1, "output_tokens": 1}})],
    "POST /v1/decisions/<str:id>/cancel": [on_decision("cancel", {})],
    "POST /v1/decisions/<str:id>/feedback": [on_decision("feedback", {"score": 1})],
    "POST /v1/decisions/<str:id>/escalate": [on_decision("escalate", {})],
    "GET /v1/models": [Route("/v1/models", READERS)],
    "GET /v1/models/<path:id>": [Route("/v1/models/cheap", READERS)],
    "GET /v1/policy": [Route("/v1/policy", ANALYST, CLOSED, CLOSED)],
    "PUT /v1/policy": [Route("/v1/policy", body={"misspelt": 1}, succeeds=400)],
    "GET /v1/rollouts": [Route("/v1/rollouts", ANALYST, CLOSED, CLOSED)],
    "POST /v1/rollouts": [Route("/v1/rollouts", body={"misspelt": 1}, succeeds=400)],
    "GET /v1/rollouts/<str:id>": [Route("/v1/rollouts/nonesuch", ANALYST, CLOSED, CLOSED, succeeds=404)],
    "POST /v1/rollouts/<str:id>/stop": [Route("/v1/rollouts/nonesuch/stop", body={}, succeeds=404)],
    "POST /v1/rollouts/<str:id>/promote": [Route("/v1/rollouts/nonesuch/promote", body={}, succeeds=404)],
    "GET /v1/projects/<str:id>/judge": [Route(JUDGE, ANALYST, HIDDEN, CLOSED, succeeds=404)],
    "PUT /v1/projects/<str:id>/judge": [Route(JUDGE, body={"misspelt": 1}, succeeds=400)],
    "DELETE /v1/projects/<str:id>/judge": [Route(JUDGE, succeeds=404)],
    "POST /v1/projects/<str:id>/judge/train": [Route(JUDGE + "/train", body={}, succeeds=404)],
    "DELETE /v1/projects/<str:id>/judge/examples": [Route(JUDGE + "/examples", succeeds=404)],
    "GET /v1/keys": [Route("/v1/keys")],
    "POST /v1/keys": [Route("/v1/keys", body={"name": "another"}, succeeds=201)],
    "GET /v1/keys/<str:id>": [Route("/v1/keys/{key}")],
    "PATCH /v1/keys/<str:id>": [Route("/v1/keys/{key}", body={"rpm": 1})],
    "DELETE /v1/keys/<str:id>": [Route("/v1/keys/{key}")],
    "POST /v1/keys/<str:id>/rotate": [Route("/v1/keys/{key}/rotate", body={})],
    "GET /v1/projects": [Route("/v1/projects?limit=1000", ANALYST)],
    "GET /v1/projects/<str:id>": [Route("/v1/projects/{project}", ANALYST, HIDDEN)],
    "PUT /v1/projects/<str:id>": [Route("/v1/projects/{project}", body={"prepaid": True})],
    "GET /v1/projects/<str:id>/budgets": [
        Route(BUDGETS, READERS, HIDDEN),
        Route(BUDGETS + "?user_id={user}", READERS, HIDDEN, REFUSED),
    ],
    "GET /v1/projects/<str:id>/budgets/<str:name>": [
        Route(BUDGETS + "/each", READERS, HIDDEN),
        Route(BUDGETS + "/each?user_id={user}", READERS, HIDDEN, REFUSED),
        Route(BUDGETS + "/only-{user}", READERS, HIDDEN, HIDDEN),
    ],
    "PUT /v1/projects/<str:id>/budgets/<str:name>": [Route(BUDGETS + "/spare", body={"cap_usd": 1000})],
    "DELETE /v1/projects/<str:id>/budgets/<str:name>": [Route(BUDGETS + "/nonesuch", succeeds=404)],
    "GET /v1/projects/<str:id>/wallets/<path:user_id>": [Route(WALLET, READERS, HIDDEN, HIDDEN)],
    "POST /v1/projects/<str:id>/wallets/<path:user_id>/grants": [
        Route(WALLET + "/grants", body={"credits": 1, "reference": "more-{user}"})
    ],
    "GET /v1/spend": [
        Route("/v1/spend?group_by=project", READERS),
        Route("/v1/spend?group_by=user&project={project}", READERS, REFUSED),
    ],
    "GET /v1/users/<path:id>/preferences": [Route("/v1/users/{user}/preferences", READERS, user=HIDDEN)],
    "PUT /v1/users/<path:id>/preferences": [Route("/v1/users/{user}/preferences", SERVICE, CLOSED, HIDDEN, {})],
    "GET /v1/users/<path:id>/models": [Route("/v1/users/{user}/models?project={project}", READERS, REFUSED, HIDDEN)],
}


def test_the_table_has_every_route():
    assert api_routes() == set(TABLE)


def made(reply):
    assert reply.status in (200, 201), reply
    return reply


@pytest.fixture(scope="module")
def server(embedded, policy):
    """Each tenant has budgets, a wallet, a model of its own and a settled call."""
    api, rates = embedded.api, {"price": {"input": 1, "output": 1}, "credits": {"input": 1, "output": 1}}
    reserved = [{"users": [OTHER_USER.user]}, {"projects": [OTHER_PROJECT.project]}]
    items = [{"id": f"for-{next(iter(each.values()))[0]}", "provider": "local", "only_for": each} for each in reserved]
    embedded.publish(policy | {"items": [item | rates for item in policy["items"] + items]})
    for project, user in (OWN, OTHER_PROJECT, OTHER_USER):
        made(api.put(f"/v1/projects/{project}", {"prepaid": True}))
        caps = {OWN.user: 1000, OTHER_USER.user: 2000}
        made(api.put(f"/v1/projects/{project}/budgets/each", {"cap_usd": 1, "per_user": True, "caps": caps}))
        made(api.put(f"/v1/projects/{project}/budgets/only-{user}", {"cap_usd": 1000, "only": {"users": [user]}}))
        made(api.post(f"/v1/projects/{project}/wallets/{user}/grants", {"credits": 10**6, "reference": user}))
        decision = made(api.route(project=project, user_id=user))["id"]
        made(api.post(f"/v1/decisions/{decision}/usage", {"usage": {"input_tokens": 9, "output_tokens": 9}}))
        listed = f"/v1/decisions?project={project}&user_id={user}"
        eventually(lambda listed=listed: api.get(listed)["data"], what="the decision is listed")
    return embedded


def send(server, client, name, route, tenant):
    def filled(value):
        if isinstance(value, dict):
            return {field: filled(each) for field, each in value.items()}
        return value.format(**names) if isinstance(value, str) else value

    names = tenant._asdict()
    if "{decision}" in route.address:
        names["decision"] = made(server.api.route(model="cheap", project=tenant.project, user_id=tenant.user))["id"]
    if "{key}" in route.address:
        names["key"] = made(server.api.post("/v1/keys", {"name": "target"}))["id"]
    return client.request(name.split()[0], filled(route.address), filled(route.body))


def refusals(kind, route, tenant):
    """The status of each reason to refuse. Where there are several, any of them will do."""
    found = set() if kind.role == "operator" or {kind.role, "anyone"} & set(route.roles) else {403}
    for bound, asked, rule in ((kind.project, tenant.project, route.project), (kind.user_id, tenant.user, route.user)):
        if bound and rule and (rule == CLOSED or bound != asked):
            found.add(404 if rule == HIDDEN else 403)
    return found


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: "-".join(filter(None, kind)))
def test_a_key_gets_what_the_table_says_and_sees_no_other_tenant(server, kind):
    client, faults = server.client(made(server.api.post("/v1/keys", {"name": "tried", **kind._asdict()}))["key"]), []
    secrets = [
        name for name, bound in ((OTHER_PROJECT.project, kind.project), (OTHER_USER.user, kind.user_id)) if bound
    ]
    for name, routes in TABLE.items():
        for route in routes:
            for tenant in (OWN, OTHER_PROJECT, OTHER_USER) if route.project or route.user else (OWN,):
                reply = send(server, client, name, route, tenant)
                leaked = reply.status < 300 and [each for each in secrets if each in reply.text]
                if leaked or reply.status not in (refusals(kind, route, tenant) or {route.succeeds}):
                    faults.append(f"{name} as {route.address} for {tenant}: {leaked or reply}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("state", ["missing", "unknown", "expired", "revoked", "rotated"])
def test_a_key_that_is_not_valid_gets_a_401_everywhere(server, state):
    expires_at = "2020-01-01T00:00:00Z" if state == "expired" else None
    key = made(server.api.post("/v1/keys", {"name": state, "role": "operator", "expires_at": expires_at}))
    if state == "revoked":
        made(server.api.delete(f"/v1/keys/{key['id']}"))
    if state == "rotated":
        made(server.api.post(f"/v1/keys/{key['id']}/rotate"))
    client = server.client({"missing": None, "unknown": "rp-unknown"}.get(state, key["key"]))
    statuses = {name: send(server, client, name, routes[0], OWN).status for name, routes in TABLE.items()}
    assert statuses == {name: 200 if routes[0].roles == ANYONE else 401 for name, routes in TABLE.items()}
