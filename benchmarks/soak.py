"""A long run through every door, while parts fail. Memory must stay flat, and the books must be right."""

import contextlib
import http.client
import itertools
import json
import random
import statistics
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from benchmarks import load
from benchmarks.report import Result
from benchmarks.stage import Stage
from benchmarks.tallying_provider import USD_PER_MILLION, TallyingProvider
from routingplane.audit.record import LEASE
from tests.drills import checks
from tests.drills.drill import LOSS_WINDOW_SECONDS
from tests.drills.faults import FAULTS, Fault
from tests.drills.traffic import Call, Traffic, policy, prepare, unique
from tests.support.deployment import COMMAND, Deployment
from tests.support.processes import Process

TURNS_A_SECOND = 30
CALM_SECONDS, FAULT_SECONDS = 20, 6
# Caches and thread pools are still filling in a shorter run, so its memory is only shown.
MINUTES_FOR_MEMORY = 20
PROTOCOLS = ("chat", "responses", "messages", "gemini", "converse")
CUSTOMERS = [f"customer-{number}" for number in range(20)]
# Few enough that the caches of users and sessions have stopped growing by halfway.
VISITORS = 1000
BOOKED = """
    SELECT metadata ->> 'call', coalesce(sum(cost), 0), bool_or(detail ? 'estimated')
    FROM billing_entry WHERE metadata ? 'call' GROUP BY 1
"""


def soak(stage: Stage) -> Iterator[Result]:
    """Every door for half an hour, with budgets, wallets, pools, a rollout and the drills' faults."""
    with (
        Deployment(services=True, webs=2, durable=True) as site,
        TallyingProvider() as provider,
        Process("spare-worker", [COMMAND, "worker"], site.directory, env=site.env) as spare,
    ):
        rollout = _set_up(site, provider.url, stage.minutes)
        # Faults strike the first web process and the first worker, so these two live through the whole run.
        watched = {"a web process": site.webs[1], "a worker": spare}
        traffic, readings, faults = Traffic(site, provider.url), [], []
        ends = time.monotonic() + stage.minutes * 60
        with _calling(traffic):
            for fault in itertools.cycle(random.sample(FAULTS, len(FAULTS))):
                time.sleep(CALM_SECONDS)
                readings.append({name: load.megabytes(process)[0] for name, process in watched.items()})
                memory = ", ".join(f"{name} {megabytes:.0f} MB" for name, megabytes in readings[-1].items())
                print(f"  {len(traffic.calls):,} requests, {memory}", flush=True)
                if (began := time.monotonic()) > ends:
                    break
                print(f"  {fault.name}", flush=True)
                fault.begin(part := fault.target(site), site)
                time.sleep(FAULT_SECONDS)
                fault.end(part)
                faults.append((fault, began))
        time.sleep(LEASE.total_seconds() + 5)  # so that calls whose process died are booked
        checks.wait_for_the_audit(site)

        for name in watched:
            yield _memory(name, [each[name] for each in readings], stage.minutes)
        yield from _tally(site, provider)
        failures = [
            *_broken_promises(site, traffic.calls, faults),
            *_left_untried(site, traffic.calls, rollout),
        ]
        for failure in failures:
            print(f"  FAILED: {failure}")
        statuses = dict(Counter(call.status for call in traffic.calls).most_common())
        basis = f"{len(faults)} faults; {len(traffic.calls):,} requests, by status {statuses}"
        yield Result("Failed checks, `ledger verify` among them", len(failures), "", at_most=0, basis=basis)


def _set_up(site: Deployment, url: str, minutes: float) -> str:
    """Adds to the drills' policy and projects, and returns the rollout's id."""
    prepare(site, url)
    rates = {"price": USD_PER_MILLION, "credits": {"input": 100, "output": 300}, "tags": ["pool"]}
    document = policy(url)
    document["providers"] += [{"id": name, "protocol": name, "base_url": url} for name in PROTOCOLS]
    document["items"] += [
        *({"id": f"by-{name}", "provider": name, "max_parallel": 50, "rpm": 1000, **rates} for name in PROTOCOLS),
        *({"id": f"vectors-{n}", "provider": "chat", "model": "v", "category": "embedding", **rates} for n in (1, 2)),
        {"id": "pool", "provider": "system", "target": {"leastBusy": [f"by-{name}" for name in PROTOCOLS]}},
        {"id": "vectors", "provider": "system", "target": {"models": ["vectors-1", "vectors-2"]}},
        {"id": "trying", "provider": "system", "target": {"model": "by-chat", "fallbacks": ["pool"]}},
    ]
    site.publish(document)
    replies = [
        site.api.put("/v1/projects/roomy/budgets/each-key", {"cap_usd": "100000", "period": "day", "per_key": True}),
        site.api.put("/v1/projects/shop", {"prepaid": True}),
        site.api.put("/v1/projects/shop/budgets/each-user", {"cap_usd": "1000", "per_user": True}),
    ]
    time.sleep(1)  # for every process to know
    grant = {"credits": "1000000", "reference": "soak"}
    replies += [site.api.post(f"/v1/projects/shop/wallets/{user}/grants", grant) for user in CUSTOMERS]
    candidate = {"model": "by-messages", "fallbacks": ["pool"]}
    terms = {"virtual_model": "trying", "target": candidate, "step_seconds": int(minutes * 12), "min_calls": 5}
    replies.append(site.api.post("/v1/rollouts", terms | {"steps": [25, 50], "guards": {"error_rate": 0.2}}))
    assert not (refused := [reply for reply in replies if reply.status >= 300]), refused
    return replies[-1]["id"]


@contextlib.contextmanager
def _calling(traffic: Traffic) -> Iterator[None]:
    """Calls arrive at a steady rate, whether or not the earlier ones have been answered."""
    habits = {traffic.report: 4, traffic.spend: 4, traffic.repeat: 1, traffic.abandon: 1, traffic.crowd: 2}
    habits[lambda: _call_gateway(traffic)] = 18
    done, turns = threading.Event(), list[Future]()

    def keep_up() -> None:
        while not done.wait(1 / TURNS_A_SECOND):
            turns.append(pool.submit(*random.choices(list(habits), list(habits.values()))))

    with ThreadPoolExecutor(500) as pool:
        pacing = pool.submit(keep_up)
        try:
            yield
        finally:
            done.set()
            pacing.result()
    for turn in turns:
        turn.result()


def _gateway_request(name: str) -> tuple[str, dict[str, Any]]:
    text = f"This is {name}. {'Say more. ' * random.choice([1, 10, 500])}"
    model = {"model": random.choice(["pool", "trying"]), "stream": random.random() < 0.5}
    chat = model | {"messages": [{"role": "user", "content": text}], "max_tokens": 100}
    doors = {
        "chat/completions": chat,
        "messages": chat,
        "responses": model | {"input": text, "max_output_tokens": 100},
        "embeddings": {"model": "vectors", "input": text},
    }
    door, project = random.choice(list(doors)), random.choice(["default", "roomy", "shop"])
    user = random.choice(CUSTOMERS) if project == "shop" else f"visitor-{random.randrange(VISITORS)}"
    routing = {"project": project, "user_id": user, "session_id": user, "metadata": {"call": name}}
    return f"/v1/{door}", doors[door] | {"routing": routing}


def _call_gateway(traffic: Traffic) -> None:
    """One caller in fifty hangs up on the first line of its answer."""
    web, name, started = random.choice(traffic.webs), unique("call"), time.monotonic()
    path, body = _gateway_request(name)
    status, text = None, b""
    connection = http.client.HTTPConnection("127.0.0.1", web.port, timeout=60)
    with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(connection):
        connection.request("POST", path, json.dumps(body), {"Authorization": f"Bearer {traffic.deployment.key}"})
        with connection.getresponse() as response:
            text = response.readline() if random.random() < 0.02 else response.read()
            status = response.status
    error = {} if status == 200 else {"error": text[:300]}
    traffic.calls.append(Call(path, web, started, time.monotonic(), status, error, name))


def _memory(name: str, readings: list[float], minutes: float) -> Result:
    """Bounded caches fill in the first half. A leak goes on."""
    stretch = max(1, len(readings) // 10)
    halfway, end = statistics.median(readings[len(readings) // 2 :][:stretch]), statistics.median(readings[-stretch:])
    basis = f"{readings[0]:.0f} MB at first, {halfway:.0f} MB halfway, {end:.0f} MB after {minutes:g} minutes"
    bound = 1.05 if minutes >= MINUTES_FOR_MEMORY else None
    return Result(f"Memory of {name} at the end, to that halfway", end / halfway, at_most=bound, basis=basis)


def _tally(site: Deployment, provider: TallyingProvider) -> Iterator[Result]:
    """Call by call, so that two errors cannot cancel out."""
    rows = site.sql(BOOKED)
    booked = Counter({name: int(cost) for name, cost, _ in rows})
    estimated = {name for name, _, marked in rows if marked}
    exact = (set(booked) | set(provider.nanos)) - estimated
    wrong = sorted(name for name in exact if booked[name] != provider.nanos[name])
    for name in wrong[:10]:
        entries = site.sql(
            "SELECT kind, item, cost, created_at FROM billing_entry WHERE metadata ->> 'call' = %s", [name]
        )
        print(f"  FAILED: the provider billed {provider.nanos[name]} for {name}, and the ledger has {entries}")

    def sums(names: set[str]) -> str:
        ours, theirs = (sum(each[name] for name in names) / 1e9 for each in (booked, provider.nanos))
        return f"{len(names):,} calls: ${ours:.6f} in the ledger, ${theirs:.6f} at the provider"

    yield Result("Calls that differ from the provider's tally", len(wrong), "", at_most=0, basis=sums(exact))
    share = 100 * len(estimated) / len(booked)
    yield Result("Calls booked as marked estimates", share, "%", at_most=10, basis=sums(estimated))


def _broken_promises(site: Deployment, calls: list[Call], faults: list[tuple[Fault, float]]) -> Iterator[str]:
    """Those of docs/faults.md that hold whatever the fault."""
    # The gateway answers 502 where the provider failed on every try.
    ours = [call for call in calls if call.status != 502]
    yield from checks.no_request_hung_or_crashed(ours, excused=site.webs[0])
    yield from checks.no_process_has_died(site)
    losses = [began for fault, began in faults if fault.loses_redis_data]
    forgiven = [
        call
        for call in checks.missing_from_the_audit(site, calls)
        if call.kind == "route"
        and any(began - LOSS_WINDOW_SECONDS < call.ended and call.started < began for began in losses)
    ]
    yield from checks.the_audit_is_whole(site, calls, forgiven)
    yield from checks.the_ledger_is_whole(site, calls)
    yield from checks.no_hold_went_over_the_cap(site)
    yield from checks.paused_work_still_resumes(site)
    if held := site.sql(
        "SELECT sum(held_credits) FROM billing_entry WHERE project = 'shop' HAVING sum(held_credits) <> 0"
    ):
        yield f"wallets still hold credits for calls that have ended: {held}"


def _left_untried(site: Deployment, calls: list[Call], rollout: str) -> Iterator[str]:
    """A run in which a door or a feature never worked would pass every other check."""
    if refused := [call for call in calls if call.status in (400, 401, 402, 403)]:
        yield f"{len(refused)} requests were refused, such as {refused[0]}"
    for kind in {call.kind for call in calls}:
        # An outage is answered with 503 or not at all, and careful callers then ask many times.
        answered = [call.ok for call in calls if call.kind == kind and call.status not in (None, 503)]
        if sum(answered) <= 0.8 * len(answered):
            yield f"only {sum(answered)} of {len(answered)} answers to {kind} were good"
    served = {
        item for (item,) in site.sql("SELECT DISTINCT item FROM billing_entry WHERE kind = 'charge' AND wallet < 0")
    }
    if idle := {f"by-{name}" for name in PROTOCOLS} - served:
        yield f"no wallet paid for {', '.join(sorted(idle))}"
    if (found := site.api.get(f"/v1/rollouts/{rollout}"))["status"] != "promoted":
        yield f"the rollout of an equal candidate was not promoted: {found}"
