"""Mixed load on a deployment, with a note of every request and of what came back."""

import http.client
import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass

# A request that takes longer than this has hung.
PATIENCE = 12
USAGE = {"input_tokens": 1000, "output_tokens": 0}
COST_NANOS = 1_000_000
# Each hold is a dollar, so there is room for two, and more than two callers want one.
TIGHT_CAP_NANOS = 2_500_000_000
DOLLAR = {"model": "plain", "input_tokens": 1_000_000, "max_output_tokens": 0}
SMALL = {"model": "auto", "input_tokens": 2000, "max_output_tokens": 0}
USUAL_KINDS = {"route", "hold", "action", "chat", "chat unbudgeted", "publish"}


@dataclass
class Call:
    """`status` is None where no answer came. `subject` is the decision, action or user that it was about."""

    kind: str
    web: object
    started: float
    ended: float
    status: int | None
    body: dict
    subject: str

    @property
    def ok(self):
        return self.status in (200, 202)

    @property
    def failed(self):
        """A crowding hold lasts two seconds. One whose cancellation was delayed for longer has rightly expired."""
        too_late = (self.kind, self.status) == ("cancel", 409) and "expired" in self.body["error"]["message"]
        return not (self.ok or too_late)

    @property
    def seconds(self):
        return self.ended - self.started

    def __str__(self):
        return f"{self.kind} on {self.web.name}: {self.status} after {self.seconds:.1f} s {self.body.get('error', '')}"


def policy(provider_url):
    """Every model costs the same, and each policy differs from the last."""
    price = {"input": 1, "output": 1}
    return {
        "format": 1,
        "providers": [{"id": "local", "base_url": provider_url}],
        "items": [{"id": name, "provider": "local", "price": price} for name in ("plain", "welcome")],
        "rules": [
            {"id": "trial", "priority": 1, "condition": {"inAutoModelTrial": True}, "target": {"model": "welcome"}},
            {"id": "rest", "name": unique("edit"), "target": {"model": "plain"}},
        ],
    }


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex}"


def prepare(deployment, provider_url):
    deployment.publish(policy(provider_url))
    for project, cap in (("roomy", 1_000_000), ("tight", TIGHT_CAP_NANOS / 1e9)):
        assert deployment.api.put(f"/v1/projects/{project}", {"on_expiry": "release"}).status == 200
        assert deployment.api.put(f"/v1/projects/{project}/budgets/main", {"cap_usd": str(cap)}).status == 200
    # Once anyone has preferences, each new user costs a look-up, which must not stop routing in an outage.
    assert deployment.api.put("/v1/users/someone/preferences", {"defaults": {"chat": "plain"}}).status == 200
    time.sleep(1)


class Traffic:
    """Callers run for the length of a `with` block. Like a load balancer, they use only the processes in `webs`."""

    def __init__(self, deployment, provider_url):
        self.deployment, self.provider_url = deployment, provider_url
        self.webs, self.calls = list(deployment.webs), []
        self._done = threading.Event()

    def __enter__(self):
        habits = [self.route, self.route, self.report, self.spend, self.repeat, self.repeat, self.chat, self.abandon]
        habits += [self.crowd] * 4 + [self.publish]
        self._pool = ThreadPoolExecutor(500)
        self._callers = [self._pool.submit(self._keep_up, habit) for habit in habits]
        return self

    def __exit__(self, *error):
        self._done.set()
        with self._pool:
            for caller in self._callers:
                caller.result()

    def watch(self, seconds):
        """Waits that long, and longer on a slow machine, until each usual kind of call has been made and has ended."""
        began = time.monotonic()
        time.sleep(seconds)
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            if {call.kind for call in self.calls if call.started > began} >= USUAL_KINDS:
                return
            time.sleep(0.1)

    def _keep_up(self, habit):
        """Requests go on arriving while earlier ones hang, as they do in life."""
        turns = []
        while not self._done.wait(random.uniform(0.02, 0.08)):
            turns.append(self._pool.submit(habit))
            wait(turns[-1:], timeout=6 if habit == self.publish else 1)
        for turn in turns:
            turn.result()

    def send(self, kind, path, body=None, subject="", method="POST"):
        web, started = random.choice(self.webs), time.monotonic()
        try:
            reply = self.deployment.client(self.deployment.key, web=web, timeout=PATIENCE).request(method, path, body)
            status, answer = reply.status, reply.json if reply.text.startswith("{") else {"error": reply.text[:200]}
        except (OSError, http.client.HTTPException) as error:
            status, answer = None, {"error": repr(error)}
        self.calls.append(call := Call(kind, web, started, time.monotonic(), status, answer, subject))
        return call

    def insist(self, *request):
        """As a careful service does: the same request again until it is answered."""
        while not self._done.is_set():
            if self.send(*request).status not in (None, 503):
                return
            time.sleep(0.2)

    def settle(self, decided, kind="settle"):
        self.insist(kind, f"/v1/decisions/{decided.body['id']}/usage", {"usage": USAGE}, decided.body["id"])

    def route(self):
        return self.send("route", "/v1/route", {**SMALL, "user_id": unique("user")})

    def report(self):
        if (decided := self.route()).ok:
            self.settle(decided, kind="settle unbudgeted")

    def spend(self):
        if (decided := self.send("hold", "/v1/route", {**SMALL, "project": "roomy"})).ok:
            self.settle(decided)

    def repeat(self):
        action = unique("action")
        for _ in range(2):
            self.insist("action", "/v1/route", {**SMALL, "project": "roomy", "action_result_id": action}, action)

    def abandon(self):
        self.send("hold", "/v1/route", {**SMALL, "project": "roomy", "ttl_seconds": 1})

    def crowd(self):
        # A short life, since a hold whose answer was lost would otherwise block the budget for an hour.
        decided = self.send("crowd", "/v1/route", {**DOLLAR, "project": "tight", "ttl_seconds": 2})
        if decided.ok:
            time.sleep(random.uniform(0.05, 0.4))
            self.insist("cancel", f"/v1/decisions/{decided.body['id']}/cancel", None, decided.body["id"])

    def chat(self):
        user, project = unique("chatter"), random.choice(["default", "roomy"])
        body = {"model": "auto", "messages": [{"role": "user", "content": "Hello"}], "user": user}
        kind = "chat" if project == "roomy" else "chat unbudgeted"
        self.send(kind, "/v1/chat/completions", {**body, "routing": {"project": project, "ttl_seconds": 5}}, user)

    def publish(self):
        self.send("publish", "/v1/policy", policy(self.provider_url), method="PUT")
        self._done.wait(0.6)
