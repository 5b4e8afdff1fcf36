"""Plays scenarios, written as data in cases/, against a running deployment.

A case file has a `catalog` (the part of the policy that its scenarios share), `anchors` (any YAML, to refer to) and
`scenarios`, each a sentence with its own `policy` sections, its `budgets` (project: cap), its providers' `replies` and
its `steps`. A step has one action:

    route: BODY             get: PATH             put: PATH, post: PATH, patch: PATH or delete: PATH, with `body`
    settle: NAME, with `body`                     cancel: NAME

and any of:

    because   why the answer must be so; shown on failure
    http      the status, or a list of them; by default, any success
    gives     what the answer must contain: see matching.py. A stream is {events: its JSON events, stream: all its text}
    gives_headers   the same for the answer's headers, by their names in lower case
    sent      the same for what each provider got during the step: {NAME: [{path, headers, body}]}
    calls     how many requests each provider got during the step: {NAME: 2}
    as        a name for the answer's id, or a gateway call's decision, which later steps write as <name>
    keep      more names, each for a dotted field of the answer: {laptop: key}. `headers.NAME` is a header, `http` the
              status, here and in the next two
    shares    {field, counts}: how often each value of a dotted field comes up, exactly or as [least, most]
    steady    a dotted field on which all rounds agree
    times     send it so often, where <n> counts the rounds; `together` sends them all at once, or so many at a time
    soon      the step is tried again for some seconds, since another process must act first
    after     seconds to wait first
    key       another API key, such as <laptop>
    headers   more headers to send; null leaves one out

In a policy, <provider> is the base URL of a local provider that answers each chat completion with 10 tokens in and 2
out. <providers>/NAME/v1 is one that gives the scenario's `replies: {NAME: [..]}` in turn: see provider.py. The servers
have a key for them, <provider_key>, in LOCAL_API_KEY. The scenarios of all files share one database, so each takes
names of its own for projects, users, keys and items that fail.
"""

import functools
import json
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
import yaml

from tests.contract.matching import ABSENT, differences, field
from tests.contract.provider import Provider, Reply
from tests.support.deployment import PROVIDER_KEY

SOON_SECONDS = 40
# The contract gives other web processes this long to see a write.
SPREAD_SECONDS = 1


class Shares(msgspec.Struct, forbid_unknown_fields=True):
    field: str
    counts: dict[Any, int | tuple[int, int]]


class Step(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, rename={"name": "as"}):
    route: dict | None = None
    get: str | None = None
    put: str | None = None
    post: str | None = None
    patch: str | None = None
    delete: str | None = None
    settle: str | None = None
    cancel: str | None = None
    body: Any = None
    because: str = ""
    http: int | list[int] | None = None
    gives: dict = {}
    gives_headers: dict = {}
    sent: dict = {}
    calls: dict = {}
    name: str | None = None
    keep: dict[str, str] = {}
    times: int = 1
    together: bool | int = False
    shares: Shares | None = None
    steady: str | None = None
    soon: bool = False
    after: float = 0
    key: str | None = None
    headers: dict[str, str | None] = {}

    def request(self):
        if self.route is not None:
            return "POST", "/v1/route", self.route
        if self.settle:
            return "POST", f"/v1/decisions/<{self.settle}>/usage", self.body
        if self.cancel:
            return "POST", f"/v1/decisions/<{self.cancel}>/cancel", None
        (method,) = (verb for verb in ("get", "put", "post", "patch", "delete") if getattr(self, verb))
        return method.upper(), getattr(self, method), self.body

    def changes_settings(self):
        """Whether other web processes may need a moment to see what this step wrote."""
        writes = self.put or self.patch or self.delete or (self.post or "").startswith(("/v1/keys", "/v1/rollouts"))
        return bool(writes) and min(self.statuses()) < 300

    def statuses(self):
        return [self.http] if isinstance(self.http, int) else self.http or range(200, 300)


class Scenario(msgspec.Struct, forbid_unknown_fields=True):
    steps: list[Step]
    policy: dict = {}
    budgets: dict[str, str] = {}
    replies: dict[str, list[Reply]] = {}


class CaseFile(msgspec.Struct, forbid_unknown_fields=True):
    scenarios: dict[str, Scenario]
    catalog: dict = {}
    anchors: Any = None


@functools.cache
def read_scenarios():
    """Every scenario of every case file, by its file's name and its sentence."""
    found = {}
    for path in sorted(Path(__file__).with_name("cases").glob("*.yaml")):
        file = msgspec.convert(yaml.load(path.read_bytes(), yaml.CSafeLoader), CaseFile)
        for sentence, scenario in file.scenarios.items():
            scenario.policy = file.catalog | scenario.policy
            found[f"{path.stem}: {sentence}"] = scenario
    return found


def play(scenario, deployment):
    with Provider(scenario.replies) as provider:
        player = Player(deployment, provider)
        deployment.publish(player.fill(scenario.policy))
        for project, cap in scenario.budgets.items():
            player.take(Step(put=f"/v1/projects/{project}", body={}))
            player.take(Step(put=f"/v1/projects/{project}/budgets/main", body={"cap_usd": cap}))
        for number, step in enumerate(scenario.steps, 1):
            player.take(step, number)


class Player:
    def __init__(self, deployment, provider):
        self.deployment, self.provider = deployment, provider
        self.names = {"provider": f"{provider.url}/usual/v1", "providers": provider.url, "provider_key": PROVIDER_KEY}
        self.spread_at = 0

    def fill(self, value, **more):
        names = self.names | more
        return json.loads(re.sub(r"<(\w+)>", lambda match: str(names.get(match[1], match[0])), json.dumps(value)))

    def take(self, step, number=0):
        """Settings are written through one web process. Other steps wait until they have spread, and use all."""
        key, webs = self.fill(step.key or self.deployment.key), self.deployment.webs
        if step.changes_settings():
            client = self.deployment.client(key, web=webs[0])
        else:
            client = self.deployment.api.with_key(key)
            time.sleep(max(0, self.spread_at - time.monotonic()))
        time.sleep(step.after)
        deadline = time.monotonic() + SOON_SECONDS * step.soon
        while faults := list(self._faults(step, self._send(step, client))):
            assert time.monotonic() < deadline, f"step {number}, {msgspec.to_builtins(step)}:\n" + "\n".join(faults[:5])
            time.sleep(0.1)
        if step.changes_settings() and len(webs) > 1:
            self.spread_at = time.monotonic() + SPREAD_SECONDS

    def _send(self, step, client):
        requests = [self.fill([*step.request(), step.headers], n=n) for n in range(step.times)]
        with ThreadPoolExecutor(step.times if step.together is True else step.together or 1) as pool:
            return list(pool.map(lambda request: client.request(*request), requests))

    def _faults(self, step, replies):
        sent = self.provider.take_requests()
        if unexpected := [f"unexpected status: {reply}" for reply in replies if reply.status not in step.statuses()]:
            yield from unexpected
            return
        if step.name:
            self.names[step.name] = replies[0].headers["X-Routing-Decision"] or replies[0]["id"]
        self.names |= {name: _field(replies[0], path) for name, path in step.keep.items()}
        for reply in replies:
            if step.gives_headers:
                yield from differences(_headers(reply), self.fill(step.gives_headers), "headers")
            if step.gives:
                yield from (f"{fault}\n  in {reply}" for fault in differences(_body(reply), self.fill(step.gives)))
        if step.sent:
            yield from differences(sent, self.fill(step.sent), "sent")
        if step.calls:
            yield from differences({name: len(requests) for name, requests in sent.items()}, step.calls, "calls")
        if step.steady and len(seen := {_field(reply, step.steady) for reply in replies}) > 1:
            yield f"{step.steady} varies: {seen}"
        if step.shares:
            counts = Counter(_field(reply, step.shares.field) for reply in replies)
            for value in {*counts, *step.shares.counts}:
                wanted = step.shares.counts.get(value, 0)
                least, most = wanted if isinstance(wanted, tuple) else (wanted, wanted)
                if not least <= counts[value] <= most:
                    yield f"{step.shares.field} was {value} {counts[value]} times, not {wanted}"


def _headers(reply):
    return {name.lower(): value for name, value in reply.headers.items()}


def _body(reply):
    if reply.headers.get_content_type() != "text/event-stream":
        return reply.json
    events = re.findall(r"^data: ?(\{.*)$", reply.text, re.MULTILINE)
    return {"events": [json.loads(event) for event in events], "stream": reply.text}


def _field(reply, path):
    """Null where a part of the path is null, as `rule.id` is with no rule."""
    answer = {**_body(reply), "http": reply.status, "headers": _headers(reply)}
    value = field(answer, path)
    assert value != ABSENT or answer.get(path.partition(".")[0], ABSENT) != ABSENT, f"no {path} in {reply}"
    return None if value == ABSENT else value
