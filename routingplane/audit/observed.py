"""What recent traffic tells the engine: how long each item takes, and how often each agent escalates."""

from collections import defaultdict
from datetime import datetime, timedelta
from statistics import median

import msgspec
from django.db.models import Count, Q

from routingplane.audit.models import Result
from routingplane.audit.record import id_at
from routingplane.core.caches import Cached, touch
from routingplane.core.models import Stamp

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


observed = Cached(TOPIC, _load)


def measure(now: datetime) -> None:
    recent = Result.objects.filter(id__gte=id_at(now - WINDOW)).order_by("-id")
    if beyond := recent.values_list("id", flat=True)[SAMPLE : SAMPLE + 1]:
        recent = recent.filter(id__gt=beyond[0])
    latencies = defaultdict(list)
    for item, latency in recent.filter(outcome="ok", latency_ms__isnull=False).values_list("item", "latency_ms"):
        latencies[item].append(latency or 0)
    by_agent = recent.filter(parent="").exclude(agent="").order_by().values("agent")
    escalations = by_agent.annotate(asked=Count("id"), escalated=Count("id", filter=~Q(escalated_to="")))
    counts = escalations.values_list("agent", "asked", "escalated")
    found = Observed(
        {item: round(median(each)) for item, each in latencies.items() if len(each) >= MIN_CALLS},
        {agent: round(escalated / (asked + PRIOR), 2) for agent, asked, escalated in counts if escalated},
    )
    if found != _load():
        touch(TOPIC, value=msgspec.to_builtins(found))
