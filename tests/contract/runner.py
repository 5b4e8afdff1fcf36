"""Plays scenarios, written as data in cases/, against a running deployment.

A case file has a `catalog` (the part of the policy that its scenarios share) and `scenarios`, each a sentence with its
own `policy` sections, its `budgets` (project: cap) and its `steps`. A step has one action:

    route: BODY             get: PATH             put: PATH, post: PATH, patch: PATH or delete: PATH, with `body`
    settle: NAME, with `body`                     cancel: NAME

and any of:

    because   why the answer must be so; shown on failure
    http      the status; by default, any success
    gives     what the answer must contain. Maps and lists match by their start. A value may also be `~text` (holds that
              text), `!text` (does not hold it), `#3` (has three entries), `1..60` (a number in that range) or
              `(absent)`
    gives_headers   the same for the answer's headers, by their names in lower case
    as        a name for the answer's id, which later steps write as <name>
    keep      more names, each for a dotted field of the answer: {laptop: key}
    times     send it so often, where <n> counts the rounds; `together` sends them all at once
    shares    {field, counts}: how often each value of a dotted field comes up, exactly or as [least, most]
    steady    a dotted field on which all rounds agree
    soon      the step is tried again for some seconds, since another process must act first
    after     seconds to wait first
    key       another API key, such as <laptop>
    headers   more headers to send

In a policy, <provider> is the base URL of a local provider. It answers each chat completion with 10 tokens in and 2
out. The scenarios of all files share one database, so each takes names of its own for projects, users and keys.
"""

import json
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any

import msgspec

from tests.contract import provider

SOON_SECONDS = 12
# The contract gives other web processes this long to see a write.
SPREAD_SECONDS = 1
NUMBER = r"-?\d+(?:\.\d+)?"


class Shares(msgspec.Struct, forbid_unknown_fields=True):
    field: str
    counts: dict[str, int | tuple[int, int]]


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
    http: int | None = None
    gives: dict = {}
    gives_headers: dict = {}
    name: str | None = None
    keep: dict[str, str] = {}
    times: int = 1
    together: bool = False
    shares: Shares | None = None
    steady: str | None = None
    soon: bool = False
    after: float = 0
    key: str | None = None
    headers: dict[str, str] = {}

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
        writes = self.put or self.patch or self.delete or (self.post or "").startswith("/v1/keys")
        return bool(writes) and (self.http or 200) < 300


class Scenario(msgspec.Struct, forbid_unknown_fields=True):
    steps: list[Step]
    policy: dict = {}
    budgets: dict[str, str] = {}


class CaseFile(msgspec.Struct, forbid_unknown_fields=True):
    catalog: dict
    scenarios: dict[str, Scenario]


def read_scenarios(path):
    file = msgspec.yaml.decode(path.read_bytes(), type=CaseFile)
    for scenario in file.scenarios.values():
        scenario.policy = file.catalog | scenario.policy
    return file.scenarios


def play(scenario, deployment):
    names = {"provider": provider.base_url()}
    deployment.publish(_fill(scenario.policy, names))
    for project, cap in scenario.budgets.items():
        assert deployment.api.put(f"/v1/projects/{project}", {}).status == 200
        assert deployment.api.put(f"/v1/projects/{project}/budgets/main", {"cap_usd": cap}).status == 200
    if scenario.budgets:
        _let_spread(deployment)
    for number, step in enumerate(scenario.steps, 1):
        time.sleep(step.after)
        deadline = time.monotonic() + SOON_SECONDS * step.soon
        while faults := _take(step, deployment, names):
            assert time.monotonic() < deadline, f"step {number}, {msgspec.to_builtins(step)}:\n" + "\n".join(faults[:5])
            time.sleep(0.1)
        if step.changes_settings():
            _let_spread(deployment)


def differences(got, wanted, place="answer"):
    if isinstance(wanted, dict) and wanted and isinstance(got, dict):
        for name, value in wanted.items():
            yield from differences(got.get(name, "(absent)"), value, f"{place}.{name}")
    elif isinstance(wanted, list) and wanted and isinstance(got, list) and len(got) >= len(wanted):
        for index, value in enumerate(wanted):
            yield from differences(got[index], value, f"{place}[{index}]")
    elif isinstance(wanted, str) and wanted.startswith("~"):
        if wanted[1:] not in str(got):
            yield f"{place} is {got!r}, without {wanted[1:]!r}"
    elif isinstance(wanted, str) and wanted.startswith("!"):
        if wanted[1:] in str(got):
            yield f"{place} is {got!r}, with {wanted[1:]!r}"
    elif isinstance(wanted, str) and re.fullmatch(r"#\d+", wanted):
        if not isinstance(got, list | dict) or len(got) != int(wanted[1:]):
            yield f"{place} is {got!r}, which does not have {wanted[1:]} entries"
    elif isinstance(wanted, str) and (ends := re.fullmatch(rf"({NUMBER})\.\.({NUMBER})", wanted)):
        if not (re.fullmatch(NUMBER, str(got)) and float(ends[1]) <= float(got) <= float(ends[2])):
            yield f"{place} is {got!r}, not within {wanted}"
    elif got != wanted or type(got) is not type(wanted):
        yield f"{place} is {got!r}, not {wanted!r}"


def _let_spread(deployment):
    if len(deployment.webs) > 1:
        time.sleep(SPREAD_SECONDS)


def _fill(value, names):
    return json.loads(re.sub(r"<(\w+)>", lambda match: str(names[match[1]]), json.dumps(value)))


def _field(reply, dotted):
    path = [int(name) if name.isdigit() else name for name in dotted.split(".")]
    return reduce(lambda value, name: value and value[name], path, reply.json)


def _take(step, deployment, names):
    """Sends the step's requests, and returns what is wrong with the answers."""
    client = deployment.client(_fill(step.key, names)) if step.key else deployment.api
    with ThreadPoolExecutor(step.times if step.together else 1) as pool:
        requests = [_fill([*step.request(), step.headers], names | {"n": n}) for n in range(step.times)]
        replies = list(pool.map(lambda request: client.request(*request), requests))
    allowed = (step.http,) if step.http else range(200, 300)
    if faults := [f"unexpected status: {reply}" for reply in replies if reply.status not in allowed]:
        return faults
    if step.name:
        names[step.name] = replies[0]["id"]
    names |= {name: _field(replies[0], dotted) for name, dotted in step.keep.items()}
    for reply in replies if step.gives_headers else ():
        headers = {name.lower(): value for name, value in reply.headers.items()}
        faults += differences(headers, _fill(step.gives_headers, names), "headers")
    if step.gives:
        faults += [
            f"{fault}\n  in {each}" for each in replies for fault in differences(each.json, _fill(step.gives, names))
        ]
    if step.steady and len(seen := {_field(reply, step.steady) for reply in replies}) > 1:
        faults.append(f"{step.steady} varies: {seen}")
    if step.shares:
        counts = Counter(_field(reply, step.shares.field) for reply in replies)
        for value in {*counts, *step.shares.counts}:
            wanted = step.shares.counts.get(value, 0)
            least, most = wanted if isinstance(wanted, tuple) else (wanted, wanted)
            if not least <= counts[value] <= most:
                faults.append(f"{step.shares.field} was {value} {counts[value]} times, not {wanted}")
    return faults
