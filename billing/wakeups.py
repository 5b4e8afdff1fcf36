"""Notes that tell the job that resumes paused work which projects to look at, so that it scans no others."""

from collections.abc import Collection, Iterable
from datetime import datetime

from billing.models import Ticket, Wakeup
from billing.periods import ALL_TIME

AT_ONCE = ALL_TIME.starts


def wake(project: str) -> None:
    """Call in the transaction of a change that may have made room."""
    Wakeup.objects.create(project=project, due_at=AT_ONCE)


def wake_all(projects: Iterable[str]) -> None:
    Wakeup.objects.bulk_create(Wakeup(project=project, due_at=AT_ONCE) for project in projects)


def waiting_projects(**conditions: object) -> set[str]:
    """The projects that have paused work."""
    return set(Ticket.objects.filter(status="paused", **conditions).values_list("project", flat=True).distinct())


def due(now: datetime, most: int, but: Collection[str] = ()) -> list[str]:
    """The projects to look at, those that have waited longest first."""
    notes = Wakeup.objects.filter(due_at__lte=now).exclude(project__in=but).order_by("due_at", "id")
    return list(dict.fromkeys(notes.values_list("project", flat=True)[:most]))


def notes_of(project: str) -> list[int]:
    """Read these before looking at the project. A note that is written during the look then causes another."""
    return list(Wakeup.objects.filter(project=project).values_list("id", flat=True)[:10_000])


def replace(notes: list[int], project: str, next_look: datetime | None) -> None:
    if next_look:
        Wakeup.objects.create(project=project, due_at=next_look)
    Wakeup.objects.filter(id__in=notes).delete()
