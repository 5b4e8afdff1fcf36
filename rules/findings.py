"""All the lint there is: the policy's own, and that of the linters which the settings name."""

from collections import defaultdict

from django.conf import settings
from django.core.cache import cache
from django.utils.module_loading import import_string
from django.utils.translation import get_language, gettext

from routingplane.core.errors import Invalid
from rules import draft, publish, snapshot, workflow
from rules.engine.document import Document
from rules.engine.policy import Policy
from rules.review.lint import Finding, lint

_KEPT_SECONDS = 60


def findings_of(document: Document) -> list[Finding]:
    """For a checked document, as it would be if it were published now."""
    policy = Policy(document, workflow.next_environment())
    return lint(policy) + [each for name in settings.POLICY_LINTERS for each in import_string(name)(policy)]


def current_findings() -> dict[str | None, list[Finding]]:
    """For the policy as the admin shows it, by rule id. Those that concern no one rule are under None."""
    live = publish.newest()
    try:
        document = draft.read() if workflow.state().enabled else None
    except Invalid as error:
        return {None: [Finding("invalid", error.translated(gettext))]}
    digest = publish.digest(document) if document else live.digest
    key = f"findings:{get_language()}:{live.created_at.timestamp()}:{digest}"
    findings = cache.get_or_set(key, lambda: findings_of(document or snapshot.document_of(live)), _KEPT_SECONDS)
    by_rule = defaultdict(list)
    for finding in findings or ():
        by_rule[finding.rule].append(finding)
    return dict(by_rule)
