"""What became of the sampled answers, by day."""

from collections.abc import Mapping
from datetime import date
from typing import NamedTuple

from django.db.models import F, Sum
from django.utils.translation import gettext_lazy as _

from trials.judge.models import Count

# The two steps of a sample. Only an answer that was scored goes on to be an example.
SCORE, EXAMPLE = "score", "example"
DONE = "done"
SKIPS = {
    "overloaded": _("Too many answers were waiting for the judge"),
    "cap": _("The judge's cap, or another budget of the project, had no room"),
    "no_cap": _("The judge's budget had been deleted or changed"),
    "no_model": _("The model did not fit the request, or was out of service"),
    "failed": _("The call to the model failed"),
    "unreadable": _("The judge's reply had no score in it"),
    "too_long": _("The streamed answer was too long to keep"),
    "media": _("The question or the answer was not only text"),
    "not_in_pair": _("Neither the weak nor the strong model had answered"),
    "not_repeatable": _("The request used a provider's own tools or stored state, so it was not sent again"),
}


class Counted(NamedTuple):
    project: str
    day: date
    step: str
    outcome: str


def add(numbers: Mapping[Counted, int]) -> None:
    """Call in a transaction. The order keeps two processes from locking each other out."""
    for key, number in sorted(numbers.items()):
        row = Count.objects.filter(**key._asdict())
        if not row.update(number=F("number") + number):
            Count.objects.bulk_create([Count(**key._asdict())], ignore_conflicts=True)
            row.update(number=F("number") + number)


def since(day: date, project: str, step: str) -> dict[str, int]:
    """By outcome, the most frequent first."""
    rows = Count.objects.filter(project=project, step=step, day__gte=day).values_list("outcome")
    return {outcome: int(total) for outcome, total in rows.annotate(total=Sum("number")).order_by("-total", "outcome")}
