"""Review mode: edits gather in the tables, and go live only from here.

Each step names the digest of the draft that its author saw, so nobody approves, publishes or discards unseen changes.
"""

from collections.abc import Collection

from django.db import transaction
from django.utils.translation import gettext

from routingplane.core.errors import Conflict, Forbidden
from rules import draft, publish, snapshot
from rules.models import Review, Version


def state() -> Review:
    return Review.objects.first() or Review()


def next_environment() -> dict[str, str]:
    """The variables that the next version would have."""
    review, published = state(), publish.newest().environment
    if not review.enabled:
        return publish.own_environment() | published
    return published if review.environment is None else review.environment


def is_approved(review: Review, digest: str) -> bool:
    """Going by the digest, an edit by plain SQL cancels an approval too."""
    return bool(digest) and review.approved_digest == digest


def has_edited(review: Review, person: str, also_acts_as: Collection[str] = ()) -> bool:
    by_name = not {person, *also_acts_as}.isdisjoint(review.editors)
    return by_name or not publish.account_ids(person).isdisjoint(review.editor_ids or ())


@transaction.atomic
def configure(*, enabled: bool, second_person: bool, by_administrator: bool = False) -> None:
    review = publish.lock_policy()
    second_person = enabled and second_person
    if review.second_person and not second_person and not by_administrator:
        raise Forbidden(
            gettext("Only an administrator can lift the need for approval. Otherwise one person could get round it.")
        )
    if review.enabled and not enabled:
        if publish.draft_digest() != publish.newest().digest:
            raise Conflict(gettext("Publish or discard the draft before you switch review off."))
        publish.clear(review)
    review.enabled, review.second_person = enabled, second_person
    review.save()


@transaction.atomic
def approve(approver: str, seen: str, note: str = "", *, also_acts_as: Collection[str] = ()) -> None:
    """`also_acts_as` are the other authors that this person stands behind, such as API keys that they made."""
    review = _waiting(seen)
    draft.read()
    if has_edited(review, approver, also_acts_as):
        raise Forbidden(gettext("You edited this draft, so someone else must approve it."))
    review.approved_by, review.approved_digest = approver, seen
    if note:
        review.notes = [*(review.notes or ()), [approver, f"Approved: {note}"]]
    review.save()


@transaction.atomic
def publish_draft(publisher: str, seen: str, note: str = "") -> Version:
    review = _waiting(seen)
    # Plain SQL takes no lock, so what goes live is checked itself, not only the tables a moment earlier.
    document = draft.read()
    approved = is_approved(review, publish.digest(document, review.environment))
    if review.second_person and not approved:
        raise Forbidden(gettext("A second person must approve this draft first."))
    version = publish.publish(
        document,
        ", ".join(review.editors) or publish.SYSTEM,
        "\n".join(filter(None, [note, *(f"{who}: {text}" for who, text in review.notes or ())])),
        approved_by=review.approved_by if approved else "",
        published_by=publisher,
        environment=publish.newest().environment if review.environment is None else review.environment,
    )
    _clear(review)
    return version


@transaction.atomic
def discard(seen: str) -> None:
    review = _waiting(seen)
    draft.write(snapshot.document_of(publish.newest()))
    _clear(review)


def _waiting(seen: str) -> Review:
    review = publish.lock_policy()
    publish.check_seen(seen)
    if not review.enabled or seen == publish.newest().digest:
        raise Conflict(gettext("No draft is waiting."))
    return review


def _clear(review: Review) -> None:
    publish.clear(review)
    review.save()
