"""What recent traffic tells the engine: how long each item takes, and how often each agent escalates."""

from collections import defaultdict
from datetime import datetime, timedelta
from statistics import median

import msgspec

from routingplane.audit.models import Result
from routingplane.audit.record import id_at
from rules.runtime.models import Stamp
from rules.runtime.watch import Watched, touch

TOPIC = "observed"
WINDOW = timedelta(hours=24)
SAMPLE = 5000
MIN_CALLS = 3
# One escalation in two requests says little, so each agent starts with this many that went well.
PRIOR = 5


class Observed(msgspec.Struct):
    latency_ms: dict[str, int] = {}
    escalation_rate: dict[str, float] = {}


def _load() -> Observed:
    return Observed(**(Stamp.objects.filter(topic=TOPIC).values_list("value", flat=True).first() or {}))


observed = Watched(TOPIC, _load)


def measure(now: datetime) -> None:
    recent = Result.objects.filter(id__gte=id_at(now - WINDOW)).order_by("-id")
    latencies, escalations = defaultdict(list), defaultdict(list)
    for item, outcome, latency, agent, parent, child in recent.values_list(
        "item", "outcome", "latency_ms", "agent", "parent", "escalated_to"
    )[:SAMPLE]:
        if outcome == "ok" and latency is not None:
            latencies[item].append(latency)
        if agent and not parent:
            escalations[agent].append(bool(child))
    found = Observed(
        {item: round(median(each)) for item, each in latencies.items() if len(each) >= MIN_CALLS},
        {agent: round(sum(each) / (len(each) + PRIOR), 2) for agent, each in escalations.items() if any(each)},
    )
    if found != _load():
        touch(TOPIC, value=msgspec.to_builtins(found))
