"""erase(): a user's id is replaced by a random stand-in in every record, so every total stays as it was."""

import re
import secrets
import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime

from django.conf import settings
from django.contrib.admin.models import LogEntry
from django.db import transaction
from django.db.models import QuerySet
from msgspec.structs import replace

from billing import erasure as billing_erasure
from billing.alerts import outbox
from billing.ledger import Line
from billing.models import Delivery, Ticket
from billing.spend import rollup
from routingplane.audit import stream, tasks, writer
from routingplane.audit.models import ERASED, Refused, Result
from routingplane.audit.record import Record, decode, encode
from routingplane.core import database, redis, threads
from routingplane.core.errors import Unavailable
from routingplane.pipeline.transitions import advanced, commit
from rules import preferences
from rules.engine.document import Document
from rules.models import Preference, Version
from rules.snapshot import document_of
from trials import counter
from trials.judge import examples
from trials.models import Trial
from trials.rollouts import evidence

_BATCH = 500
_WRITER = f"{tasks.__name__}.{tasks.write_results.__name__}"


def erase(user_id: str) -> Counter[str]:
    """How many rows of each kind held the id. Running it again finishes a run that was cut short."""
    stand_in, changed = ERASED + secrets.token_hex(8), Counter[str]()
    # The writer waits meanwhile, since a batch that it had read before would bring the id back.
    with database.alone(_WRITER, wait=True):
        _empty_the_stream()
        changed["decisions"] = _results_of(user_id).count()
        changed["trials"] = Trial.objects.filter(user_id=user_id).count()
        counter.forget(user_id)
        with transaction.atomic():
            changed.update(_in_the_ledger(user_id, stand_in))
            changed.update(_elsewhere(user_id, stand_in))
            rollup.erase_user(user_id, stand_in)
    _in_the_results(user_id, stand_in)
    # Last, since the judge looks at the results to see whether the user of a new example has been erased meanwhile.
    changed["training examples"] = examples.erase_user(user_id)
    return changed


def _empty_the_stream() -> None:
    started = time.time()
    try:
        while True:
            writer.drain()
            waiting, waited = stream.backlog() if settings.REDIS_URL else (0, 0)
            if not waiting or time.time() - waited > started:
                return
    except redis.Away:
        raise Unavailable("Redis may hold the user's records, and cannot be reached. Nothing was changed.") from None


def _renamed(record: Record, stand_in: str) -> Record:
    request, user_id = record.request, record.request.user_id
    metadata = request.metadata and {key: stand_in if v == user_id else v for key, v in request.metadata.items()}
    session_id = stand_in if request.session_id == user_id else request.session_id
    # The fingerprint would confirm a guess at the id.
    return replace(
        record, request=replace(request, user_id=stand_in, session_id=session_id, metadata=metadata), fingerprint=None
    )


def _in_the_ledger(user_id: str, stand_in: str) -> dict[str, int]:
    changed = billing_erasure.erase_user(user_id, stand_in) | {"open decisions": 0}
    for ticket in Ticket.objects.filter(user_id=user_id):
        record = _renamed(decode(ticket.record), stand_in)
        Ticket.objects.filter(id=ticket.id).update(user_id=stand_in, queue="", record=encode(record).decode())
        if ticket.due_at:
            # An empty move, so that a process that still has the old record reads it again before it books.
            threads.run_inline(commit(advanced(record), [Line("hold")], datetime.now(UTC)))
            changed["open decisions"] += 1
    return changed


def _elsewhere(user_id: str, stand_in: str) -> dict[str, int]:
    changed = Counter({"preferences": Preference.objects.filter(user_id=user_id).count()})
    preferences.forget(user_id)
    changed["rollout samples"] = evidence.forget(user_id)
    changed["alerts"] = outbox.erase_user(user_id)
    for delivery in Delivery.objects.filter(data__user_id__icontains=user_id).iterator():
        if delivery.data["user_id"] == user_id:
            Delivery.objects.filter(id=delivery.id).update(data=delivery.data | {"user_id": stand_in})
            changed["webhook deliveries"] += 1
    # These may be beyond reading as records, so they are searched as bytes.
    old, new = encode(user_id), encode(stand_in)
    for refused in Refused.objects.iterator():
        if old in (text := bytes(refused.record)):
            reason = re.sub(rf"(?<!\w){re.escape(user_id)}(?!\w)", stand_in, refused.reason)
            changed["refused records"] += Refused.objects.filter(id=refused.id).update(
                record=text.replace(old, new), reason=reason
            )
    about_users = LogEntry.objects.filter(content_type__model__in=("preference", "trial"), object_id=user_id)
    changed["admin log entries"] = about_users.update(object_id=stand_in, object_repr=stand_in)
    return changed


def _results_of(user_id: str) -> QuerySet[Result]:
    return Result.objects.filter(user_id=user_id).exclude(user_id="")


def _in_the_results(user_id: str, stand_in: str) -> None:
    rows = _results_of(user_id)
    while ids := list(rows.values_list("id", flat=True)[:_BATCH]):
        with database.brief():
            batch = list(rows.filter(id__in=ids).order_by("id").select_for_update().only("record"))
            for each in batch:
                text = encode(_renamed(decode(each.record), stand_in)).decode()
                Result.objects.filter(id=each.id).update(user_id=stand_in, record=text)


def versions_that_list(user_id: str) -> Iterator[int]:
    """A published version never changes, so these keep the id."""
    for version in Version.objects.order_by("number").iterator(1):
        if lists(document_of(version), user_id):
            yield version.number


def lists(document: Document, user_id: str) -> bool:
    conditions = (each for rule in document.rules if rule.condition for each in rule.condition.walk())
    in_rules = any(user_id in (each.users or ()) for each in conditions)
    return in_rules or any(user_id in item.only_for.users for item in document.items if item.only_for)
