"""The examples that a judge has collected: finding them, and the ways in which they are removed."""

from datetime import datetime

import msgspec
from django.db.models import Count, QuerySet

from rules.learning.examples import MAX_EXAMPLES
from rules.learning.scoring import FORMAT
from trials.judge.models import Example, Judge

_BATCH = 1000


class Source(msgspec.Struct):
    """The rule, or else the virtual model, that served some of the prompts. With neither, callers named the model."""

    rule: str | None
    virtual_model: str | None
    examples: int


def kept(project: str) -> QuerySet[Example]:
    return Example.objects.filter(project=project)


def usable(judge: Judge) -> QuerySet[Example]:
    """Those of the judge's present pair."""
    return kept(judge.project).filter(weak=judge.weak, strong=judge.strong, format=FORMAT)


def sources(judge: Judge) -> list[Source]:
    """The largest first."""
    rows = usable(judge).values_list("rule", "virtual_model").annotate(number=Count("*"))
    ordered = rows.order_by("-number", "rule", "virtual_model")
    return [Source(rule or None, virtual or None, number) for rule, virtual, number in ordered]


def forget(project: str) -> int:
    return kept(project).delete()[0]


def erase_user(user_id: str) -> int:
    return Example.objects.filter(user_id=user_id).exclude(user_id="").delete()[0]


def prune(cutoff: datetime) -> None:
    _delete(Example.objects.filter(created_at__lt=cutoff))


def trim() -> None:
    """Each project keeps its newest examples, as many as a training takes."""
    for project in Judge.objects.values_list("project", flat=True):
        theirs = kept(project)
        beyond = theirs.order_by("-created_at").values_list("created_at", flat=True)[MAX_EXAMPLES : MAX_EXAMPLES + 1]
        if beyond:
            _delete(theirs.filter(created_at__lte=beyond[0]))


def _delete(rows: QuerySet[Example]) -> None:
    while ids := list(rows.values_list("pk", flat=True)[:_BATCH]):
        Example.objects.filter(pk__in=ids).delete()
