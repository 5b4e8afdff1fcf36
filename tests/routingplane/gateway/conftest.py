import itertools
import ssl
from functools import cached_property

import anthropic
import openai
import pytest

from tests.routingplane.gateway.providers import Provider
from tests.support.deployment import Deployment
from tests.support.processes import eventually, free_port

SECRET = "sk-marker-0123456789abcdef"
ENVIRONMENT = {"LOCAL_API_KEY": SECRET, "ROUTINGPLANE_DEMO": "true"}
PROTOCOLS = ("chat", "responses", "messages", "gemini", "converse")
HI = [{"role": "user", "content": "Hi"}]
# Each client would otherwise load the certificate authorities again.
TRUST = ssl.create_default_context()
_numbers = itertools.count()


class World:
    """A running server, with a project and a set of items of this test's own, since health outlives a test.

    The items `small`, `medium` and `large` of a test have those model ids with "-model", and rise in tier and price.
    """

    def __init__(self, deployment, provider, web=0):
        self.deployment, self.provider, self.url = deployment, provider, deployment.webs[web].url
        self.api = deployment.client(deployment.key, web=deployment.webs[web])
        self.project = f"project-{(number := next(_numbers))}"
        self.small, self.medium, self.large = (f"{name}-{number}" for name in ("small", "medium", "large"))
        provider.reset()
        self.api.put(f"/v1/projects/{self.project}", {})
        self.sdk = self.client()
        self.publish()

    def client(self, **options):
        usual = {
            "base_url": f"{self.url}/v1",
            "api_key": self.deployment.key,
            "max_retries": 0,
            "timeout": 20,
            "http_client": openai.DefaultHttpxClient(verify=TRUST),
        }
        return openai.OpenAI(**usual | options, default_headers={"X-Routing-Project": self.project})

    @cached_property
    def anthropic(self):
        options = {"max_retries": 0, "timeout": 20, "default_headers": {"X-Routing-Project": self.project}}
        http_client = anthropic.DefaultHttpxClient(verify=TRUST)
        return anthropic.Anthropic(base_url=self.url, api_key=self.deployment.key, http_client=http_client, **options)

    def close(self):
        self.sdk.close()
        if "anthropic" in vars(self):
            self.anthropic.close()

    def publish(self, target=None, small=(), medium=(), large=(), more=(), **sections):
        def item(name, tier, rate, window, changes):
            usual = {"provider": "local", "tier": tier, "context_window": window, "capabilities": ["tools"]}
            price = {"input": rate, "output": 2 * rate}
            return {"id": getattr(self, name), "model": f"{name}-model", "price": price, **usual, **dict(changes)}

        providers = [
            {"id": "local", "base_url": self.provider.url, "api_key_env": "LOCAL_API_KEY"},
            {"id": "modern", "base_url": self.provider.url, "dialect": "openai"},
            {"id": "unset", "base_url": self.provider.url, "api_key_env": "UNSET_API_KEY"},
            {"id": "misspelt", "base_url": "http://127.0.0.1:port/v1"},
            {"id": "down", "base_url": f"http://127.0.0.1:{free_port()}/v1"},
            {"id": "simulated", "base_url": f"{self.deployment.url}/simulated/v1"},
            {"id": "other", "base_url": self.provider.url, "retries": 0},
            {"id": "picky", "base_url": self.provider.url, "drop": ["seed"], "headers": {"x-title": "Acme"}},
        ]
        items = [
            item("small", "lite", 1, 50_000, small),
            item("medium", "default", 10, 50_000, medium),
            item("large", "craft", 100, 500_000, large),
            *more,
        ]
        target = {"model": self.small, "fallbacks": [self.medium]} | (target or {})
        rules = [{"id": "usual", "target": target}]
        self.deployment.publish({"providers": providers, "items": items, "rules": rules, **sections})

    def ask(self, model="auto", messages=HI, **fields):
        """The parsed answer or stream. `decision_id` is then that of this call."""
        try:
            raw = self.sdk.chat.completions.with_raw_response.create(model=model, messages=messages, **fields)
        except openai.APIStatusError as error:
            self.headers = error.response.headers
            raise
        self.headers = raw.headers
        return raw.parse()

    def post(self, path="/v1/chat/completions", **body):
        reply = self.api.post(path, body, {"X-Routing-Project": self.project})
        self.headers = reply.headers
        return reply

    @property
    def decision_id(self):
        return self.headers["X-Routing-Decision"]

    def decision(self):
        return self.api.get(f"/v1/decisions/{self.decision_id}").json

    def settlement(self):
        return self.decision()["settlement"]

    def settled(self):
        """This project's decisions, newest first, once there are some and none is running."""

        def found():
            listed = self.api.get(f"/v1/decisions?project={self.project}")["data"]
            return all(each["status"] != "run" for each in listed) and listed

        return eventually(found, what="every decision is settled")

    def ledger(self):
        """The kind, item and cost in billionths of each of the project's entries."""
        rows = self.deployment.sql(
            f"select kind, item, cost from billing_entry where project = '{self.project}' order by id"
        )
        return [tuple(row) for row in rows]

    def cap(self, usd, **terms):
        assert self.api.put(f"/v1/projects/{self.project}/budgets/spend", {"cap_usd": usd, **terms}).status == 200

    def budget(self):
        reply = self.api.get(f"/v1/projects/{self.project}/budgets/spend")
        return reply["spent_usd"], reply["held_usd"]

    def in_service(self, item):
        return self.api.route(model=item, dry_run=True).status == 200


@pytest.fixture(scope="session")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="session")
def server():
    with Deployment(env=ENVIRONMENT, direct=True) as deployment:
        yield deployment


@pytest.fixture
def world(server, provider):
    world = World(server, provider)
    yield world
    world.close()
    assert "Traceback" not in server.logs
    assert "The gateway failed" not in server.logs
