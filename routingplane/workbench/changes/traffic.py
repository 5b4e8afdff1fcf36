"""Lint that reads recent traffic: rules that nothing hits, and scenes that the rules do not serve."""

from collections import Counter
from datetime import datetime, timedelta

from django.utils import timezone
from django.utils.translation import gettext

from routingplane.audit.figures import Scope, last_days, rule_hits, sums_by
from rules import snapshot
from rules.engine.document import Rule
from rules.engine.policy import Policy
from rules.engine.vocabulary import ROUTED_SCENES
from rules.models import Version
from rules.review.lint import Finding

WEEK, DAY = timedelta(days=7), timedelta(days=1)
FEWEST_DECISIONS = 20
FALLING_SHARE = 0.25
_COUNTS = ("requests",)


def traffic_findings(policy: Policy, now: datetime | None = None) -> list[Finding]:
    now = now or timezone.now()
    return [*_idle_rules(policy, now), *_falling_scenes(Scope(now - DAY, now + DAY))]


def _routed_requests(view: str, scope: Scope) -> Counter[str]:
    found = sums_by(view, scope, "scene", "routed", only=_COUNTS)
    return Counter({scene: sums.requests for (scene, routed), sums in found.items() if routed})


def _idle_rules(policy: Policy, now: datetime) -> list[Finding]:
    """A rule that is new, or was changed, has not had its week yet."""
    if not (earlier := Version.objects.filter(created_at__lte=now - WEEK).first()):
        return []
    before = {rule.id: _behaviour(rule) for rule in snapshot.document_of(earlier).rules}
    # Seven whole days, and today so far.
    week = last_days(8, now)
    hits, totals = rule_hits(week), _routed_requests("model", week)
    findings = []
    for rule in policy.document.rules:
        seen = totals[rule.scene] if rule.scene else totals.total()
        starts = rule.condition.active_from if rule.condition else None
        starts_late = starts is not None and datetime.fromisoformat(starts) > now - WEEK
        had_its_week = before.get(rule.id) == _behaviour(rule) and not starts_late
        if rule.enabled and not rule.shadow and had_its_week and not hits[rule.id] and seen >= FEWEST_DECISIONS:
            findings.append(
                Finding(
                    "no_hits",
                    gettext("No hits in the last week, out of {count:,} routed requests.").format(count=seen),
                    rule.id,
                )
            )
    return findings


def _behaviour(rule: Rule) -> tuple[object, ...]:
    return rule.enabled, rule.shadow, rule.scene, rule.serves, rule.priority, rule.condition, rule.target


def _falling_scenes(scope: Scope) -> list[Finding]:
    totals = _routed_requests("model_hourly", scope)
    fallen: Counter[str] = Counter()
    for (scene, strategy), sums in sums_by("strategy_hourly", scope, "scene", "strategy", only=_COUNTS).items():
        fallen[scene] += sums.requests if strategy.startswith("fallback_") else 0
    return [
        Finding(
            "falling_through",
            gettext(
                "In the {scene} scene, {share} of the last day's {count:,} routed requests "
                "fell through to the fallbacks."
            ).format(scene=scene, share=f"{fallen[scene] / totals[scene]:.0%}", count=totals[scene]),
        )
        for scene in ROUTED_SCENES
        if totals[scene] >= FEWEST_DECISIONS and fallen[scene] >= FALLING_SHARE * totals[scene]
    ]
