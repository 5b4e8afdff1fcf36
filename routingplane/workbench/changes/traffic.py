"""Lint that reads recent traffic: rules that nothing hits, and scenes that no rule serves."""

from collections import Counter
from datetime import datetime, timedelta

from django.db.models import Count
from django.utils import timezone

from routingplane.audit.models import Result
from routingplane.audit.record import id_at
from rules import snapshot
from rules.engine.document import Rule
from rules.engine.policy import Policy
from rules.engine.vocabulary import ROUTED_SCENES
from rules.lint import Finding
from rules.models import Version

WEEK, DAY = timedelta(days=7), timedelta(days=1)
FEWEST_DECISIONS = 20
FALLING_SHARE = 0.25

# Auto's decisions, by scene, strategy and rule.
Traffic = list[tuple[str, str, str, int]]


def traffic_findings(policy: Policy, now: datetime | None = None) -> list[Finding]:
    now = now or timezone.now()
    return [*_idle_rules(policy, now), *_falling_scenes(_traffic(now - DAY))]


def _traffic(since: datetime) -> Traffic:
    rows = Result.objects.filter(id__gte=id_at(since), routed=True).values_list("scene", "strategy", "rule")
    return list(rows.annotate(Count("id")).order_by())


def _idle_rules(policy: Policy, now: datetime) -> list[Finding]:
    """A rule that is new, or was changed so that it may match more, has not had its week yet."""
    if not (earlier := Version.objects.filter(created_at__lte=now - WEEK).first()):
        return []
    before = {rule.id: _reach(rule) for rule in snapshot.document_of(earlier).rules}
    traffic = _traffic(now - WEEK)
    hit = {rule for _, _, rule, _ in traffic}
    totals = _by_scene(traffic)
    findings = []
    for rule in policy.document.rules:
        seen = totals[rule.scene] if rule.scene else totals.total()
        starts = rule.condition and rule.condition.active_from
        waited = before.get(rule.id) == _reach(rule) and not (starts and datetime.fromisoformat(starts) > now - WEEK)
        if rule.enabled and not rule.shadow and waited and rule.id not in hit and seen >= FEWEST_DECISIONS:
            findings.append(Finding("no_hits", f"No hits in the last week, out of {seen:,} Auto requests.", rule.id))
    return findings


def _reach(rule: Rule) -> tuple[object, ...]:
    return rule.enabled, rule.shadow, rule.scene, rule.priority, rule.condition, rule.target


def _falling_scenes(traffic: Traffic) -> list[Finding]:
    totals = _by_scene(traffic)
    fallen = _by_scene([row for row in traffic if row[1].startswith("fallback_")])
    return [
        Finding(
            "falling_through",
            f"In the {scene} scene, {fallen[scene] / totals[scene]:.0%} of the last day's {totals[scene]:,} "
            "Auto requests fell through to the fallbacks.",
        )
        for scene in ROUTED_SCENES
        if totals[scene] >= FEWEST_DECISIONS and fallen[scene] >= FALLING_SHARE * totals[scene]
    ]


def _by_scene(traffic: Traffic) -> Counter[str]:
    totals: Counter[str] = Counter()
    for scene, _, _, count in traffic:
        totals[scene] += count
    return totals
