"""Replays that are kept for a while, so that a page can show their progress and then their result."""

from datetime import datetime, timedelta

import msgspec
from django.urls import reverse
from django.utils import timezone

from routingplane.core.jobs import defer, job
from routingplane.workbench import traffic
from routingplane.workbench.models import Replay
from routingplane.workbench.replay.comparing import DAYS, LIMIT, replay
from routingplane.workbench.replay.impact import Impact
from rules import publish, snapshot, workflow
from rules.engine.document import Document
from rules.engine.stored import read_stored

AT_ONCE = 2000
REUSED_FOR = timedelta(minutes=1)
SILENT_FOR = timedelta(minutes=2)
KEPT_FOR = timedelta(days=7)
KEPT_RUNS = 100
_PROGRESS_EVERY = timedelta(seconds=0.5)


def start(
    document: Document, author: str, title: str, *, days: int = DAYS, limit: int = LIMIT, afresh: bool = False
) -> str:
    """Replay a checked document, and give the address of the page that shows the result."""
    now, baseline = timezone.now(), snapshot.live.fresh().version
    terms = {
        "digest": publish.digest(document, workflow.state().environment),
        "baseline": baseline,
        "days": days,
        "limit": limit,
    }
    terms |= {"title": title[:300], "total": traffic.recent(days, limit, now).results().count()}
    # A page that shows an impact asks for one each time it is opened.
    found = (
        Replay.objects.filter(**terms, failed=False, created_at__gt=now - REUSED_FOR).only("id").order_by("-id").first()
    )
    if afresh or not found:
        text = msgspec.json.encode(document).decode()
        found = Replay.objects.create(**terms, author=author, document=text, created_at=now)
        prune(now)
        run(found.pk) if found.total <= AT_ONCE else defer(run, found.pk)
    return reverse("workbench:replay", args=[found.pk])


@job(slow=True)
def run(number: int) -> None:
    row = Replay.objects.filter(id=number, impact="")
    if not (found := row.first()):
        return
    told = timezone.now()

    def note(done: int) -> None:
        nonlocal told
        if (now := timezone.now()) - told > _PROGRESS_EVERY:
            row.update(done=done, touched_at=(told := now))

    try:
        impact = replay(
            document_of(found),
            days=found.days,
            limit=found.limit,
            baseline=snapshot.at(found.baseline),
            environment=workflow.next_environment(),
            now=found.created_at,
            progress=note,
        )
    except Exception:
        row.update(failed=True)
        raise
    row.update(impact=msgspec.json.encode(impact).decode(), done=impact.total, failed=False)


def document_of(found: Replay) -> Document:
    return read_stored(found.document)


def impact_of(found: Replay) -> Impact | None:
    return msgspec.json.decode(found.impact, type=Impact) if found.impact else None


def is_silent(found: Replay) -> bool:
    return not found.impact and timezone.now() - found.touched_at > SILENT_FOR


def prune(now: datetime) -> None:
    Replay.objects.filter(created_at__lt=now - KEPT_FOR).delete()
    if newest_extra := Replay.objects.order_by("-id").values_list("id", flat=True)[KEPT_RUNS:].first():
        Replay.objects.filter(id__lte=newest_extra).delete()
