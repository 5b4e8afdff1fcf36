"""An installation that the last release has used, and that has then been upgraded by the steps of docs/deploying.md."""

import re
from types import SimpleNamespace

import pytest

from tests.contract.provider import Provider
from tests.rules.learning.samples import EASY, HARD, as_csv, examples
from tests.support.deployment import COMMAND, Deployment, Web
from tests.support.processes import Process, eventually
from tests.upgrade.release import released_environment

TYPED_KEY = "sk-typed-in-the-admin"
BUDGET = "/v1/projects/shop/budgets/main"
DOLLAR = {"model": "mini", "project": "shop", "user_id": "ann", "input_tokens": 1_000_000, "max_output_tokens": 0}
QUARTER = {"usage": {"input_tokens": 250_000, "output_tokens": 0}}
CHAT = {"model": "mini", "messages": [{"role": "user", "content": "Hello"}]}
TYPE_THE_KEY = f"""
from rules.catalog import secrets
from rules.catalog.models import Provider
secrets.store(Provider.objects.get(id="lab"), {TYPED_KEY!r})
"""


def policy(provider):
    rates = {"price": {"input": 1, "output": 1}, "credits": {"input": 100, "output": 100}}
    learned = {"router": "support", "weak": "mini", "strong": "maxi", "strongShare": 0.5}
    return {
        "providers": [{"id": "lab", "base_url": f"{provider.url}/usual/v1"}],
        "items": [{"id": name, "name": f"Ünïcode {name}", "provider": "lab", **rates} for name in ("mini", "maxi")],
        "rules": [{"id": "by-difficulty", "target": {"learned": learned}}],
        "trial": {"count": 2},
    }


def operations(api):
    paths = api.get("/v1/schema")["paths"]
    return {f"{method} {re.sub(r'{.*?}', '{}', path)}" for path, methods in paths.items() for method in methods}


def metrics(api):
    return set(re.findall(r"^# TYPE (routingplane_.*)$", api.get("/metrics").text, re.MULTILINE))


def _use(site, provider):
    api, before = site.api, SimpleNamespace()
    (site.directory / "runs.csv").write_bytes(as_csv(examples(40)))
    (site.directory / "prompts.csv").write_text(f"prompt\n{EASY}\n{HARD}\n")
    site.run("learn", "train", "support", "runs.csv", "--weak", "small", "--strong", "large")
    before.scores = site.run("learn", "score", "support", "prompts.csv").stdout
    site.publish(policy(provider))
    site.python(TYPE_THE_KEY)
    api.put("/v1/projects/shop", {"name": "Shop"})
    api.put(BUDGET, {"cap_usd": "2.25"})
    api.put("/v1/users/bob/preferences", {"defaults": {"chat": "maxi"}})
    before.key = site.run("key", "create", "till", "--role", "service", "--project", "shop").stdout.strip()

    settled = api.route(**DOLLAR)["id"]
    assert api.post(f"/v1/decisions/{settled}/usage", QUARTER).status == 200
    before.to_settle, before.to_cancel, before.paused = (
        api.route(**DOLLAR, action_result_id=f"job-{number}")["id"] for number in range(3)
    )
    called = api.post("/v1/chat/completions", CHAT).headers["X-Routing-Decision"]
    eventually(lambda: site.sql("SELECT 1 FROM audit_result WHERE id = %s AND status = 'settled'", [called]))
    if site.worker:
        site.worker.stop()
    before.waiting = [api.route(user_id="cat", prompt=prompt)["id"] for prompt in (EASY, HARD)]
    assert not site.redis or site.redis.client.xlen("routingplane:results") == 2

    decisions = (settled, called, before.to_settle, before.to_cancel, before.paused, *before.waiting)
    paths = ["/v1/policy", "/v1/projects", "/v1/projects/shop/budgets", BUDGET, "/v1/models", "/v1/users/bob/models"]
    paths += ["/v1/users/bob/preferences", *(f"/v1/decisions/{each}" for each in decisions)]
    before.pages = {path: api.get(path).json for path in paths}
    before.operations, before.metrics = operations(api), metrics(api)
    before.ledger = site.sql("SELECT id, kind, decision_id, held, cost, credits FROM billing_entry ORDER BY id")
    return before


def _upgrade(site):
    site.webs[0].stop()
    del site.env["PYTHONPATH"]
    if site.services:
        assert "routingplane migrate" in site.run("serve", check=False).stderr
        site.run("migrate")
        site.worker.start(wait=False)
    site.webs[0].start()


@pytest.fixture(scope="module", params=["embedded", pytest.param("production", marks=pytest.mark.services)])
def upgraded(request):
    """`site` runs this release. `before` is what the last one stored and answered. The tests go on from each other."""
    services = request.param == "production"
    with Provider() as provider, Deployment(services=services, env=released_environment(), blank=True) as site:
        before = _use(site, provider)
        _upgrade(site)
        yield SimpleNamespace(site=site, before=before, provider=provider)


@pytest.fixture
def old_node(upgraded):
    """A client of the last release, whose web process and worker run on the upgraded database."""
    site = upgraded.site
    if not site.services:
        pytest.skip("an embedded installation has one node")
    environment = site.env | released_environment()
    site.worker.stop()
    worker = Process("old-worker", [COMMAND, "worker"], site.directory, env=environment)
    with worker, Web("old-web", site.directory, environment) as web:
        yield site.client(site.key, web=web)
    assert "Traceback" not in worker.log + web.log
    site.worker.start()
