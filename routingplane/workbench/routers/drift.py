"""How the share of live prompts that a router calls hard compares with the share that its rules ask for."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from itertools import groupby

import msgspec
from django.db.models import Q

from routingplane.audit.models import Result
from routingplane.audit.record import decode, id_at
from rules.engine.document import Document, Learned, Rule
from rules.learning.models import Router

DAYS = 14
RECENT = 500
ENOUGH = 30
TOLERANCE = 0.05

# A bounded sample from each part of each day, so that the page costs the same under any amount of traffic.
_SLICE = timedelta(hours=6)
_SCANNED, _READ = 5000, 500


@dataclass
class Drift:
    """`seen` holds the day of each sampled decision, newest first, and whether its prompt ranked as hard."""

    rule: Rule
    target: Learned
    examples: int
    seen: list[tuple[date, bool]] = field(default_factory=list)

    @property
    def count(self) -> int:
        return min(RECENT, len(self.seen))

    @property
    def live(self) -> float | None:
        return sum(hard for _, hard in self.seen[:RECENT]) / self.count if self.seen else None

    @property
    def drifted(self) -> bool | None:
        """None until there are enough decisions to say. The calibration is a sample too, so its error counts."""
        if self.live is None or self.count < ENOUGH:
            return None
        planned = self.target.strong_share
        error = (planned * (1 - planned) * (1 / self.count + 1 / self.examples)) ** 0.5
        return abs(self.live - planned) > max(TOLERANCE, 3 * error)

    @property
    def days(self) -> list[tuple[date, float, int]]:
        """Each day's share and the size of its sample, oldest first."""
        by_day = ((day, [hard for _, hard in seen]) for day, seen in groupby(self.seen[::-1], lambda each: each[0]))
        return [(day, sum(hard) / len(hard), len(hard)) for day, hard in by_day]


def rules_using(router: Router, document: Document) -> list[tuple[Rule, Learned]]:
    return [
        (rule, learned)
        for rule in document.rules
        if (learned := rule.target.learned) and rule.target.kind == "learned" and learned.router == str(router)
    ]


def measure(router: Router, document: Document, now: datetime) -> list[Drift]:
    """Past ranks are held against each rule's present share, so changing the share does not look like drift."""
    drifts = {rule.id: Drift(rule, target, router.findings.examples) for rule, target in rules_using(router, document)}
    for text in _sample([each.rule for each in drifts.values()], now):
        record = decode(text)
        if (rank := (record.facts.ranks or {}).get(str(router))) is None:
            continue
        decided = [record.decision.rule.id] if record.decision.rule else []
        for rule in drifts.keys() & {*decided, *(each.rule for each in record.decision.shadows)}:
            share = drifts[rule].target.strong_share
            drifts[rule].seen.append((record.created_at.date(), share > 0 and rank >= 1 - share))
    return list(drifts.values())


def _sample(rules: list[Rule], now: datetime) -> Iterator[str]:
    if not rules:
        return
    theirs = Q(rule__in=[rule.id for rule in rules])
    for rule in rules:
        if rule.shadow:
            theirs |= Q(record__contains=f'"rule":{msgspec.json.encode(rule.id).decode()}')
    for back in range(timedelta(DAYS) // _SLICE):
        end = now - back * _SLICE
        scanned = Result.objects.filter(id__gte=id_at(end - _SLICE), id__lt=id_at(end)).order_by("-id")[:_SCANNED]
        rows = Result.objects.filter(theirs, id__in=scanned.values("id")).order_by("-id")
        yield from rows.values_list("record", flat=True)[:_READ]
