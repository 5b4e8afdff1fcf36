"""Every change to the policy, from any door, passes through `editing`, and goes live through `publish`."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256

import msgspec
from django.contrib.auth import get_user_model
from django.db import transaction
from django.utils import timezone

from routingplane.core import database
from routingplane.core.caches import touch
from routingplane.core.errors import Conflict, Invalid, NotFound, Stale
from routingplane.core.jobs import defer
from routingplane.core.language import Phrase
from rules import draft, snapshot
from rules.catalog import health, service
from rules.engine.document import Document
from rules.engine.environment import VARIABLES
from rules.engine.policy import Policy
from rules.engine.vocabulary import MAX_COUNT, MAX_ID
from rules.models import Review, Version
from rules.review.describe import series
from rules.review.diff import diff, diff_summary, environment_diff, printable
from rules.signals import draft_waiting, version_published

SYSTEM = "system"
MAX_NOTE = 1000
MAX_NOTES = 100


@dataclass
class Edit:
    """`version` is the live one once the edit is over. `drafted` means that changes are waiting for review.

    `replaces` is set where the edit puts a whole document in the draft's place. `replaced` then names the editors of
    the draft that was lost. `stops` names the rules and virtual models whose rollouts the edit ends.
    """

    note: str = ""
    version: int = 0
    published: bool = False
    drafted: bool = False
    replaces: bool = False
    replaced: tuple[str, ...] = ()
    stops: tuple[str, ...] = ()


def digest(document: Document, environment: Mapping[str, str] | None = None) -> str:
    """`environment` is given for a draft in which variables wait."""
    return sha256(
        msgspec.json.encode(document if environment is None else [document, sorted(environment.items())])
    ).hexdigest()


def newest() -> Version:
    return Version.objects.defer("document").latest("number")


def version(number: int) -> Version:
    if not 0 < number <= MAX_COUNT or not (found := Version.objects.filter(number=number).first()):
        raise NotFound(
            Phrase("There is no version {number}. The newest is {newest}.", number=number, newest=newest().number)
        )
    return found


def lock_policy() -> Review:
    """Edits take turns, so that each version is a whole state of the tables. Call in a transaction."""
    database.lock("policy")
    return Review.objects.get_or_create(id=1)[0]


@contextmanager
def editing(author: str, note: str = "", now: datetime | None = None) -> Iterator[Edit]:
    """Change the tables within. The result is validated and published, or kept for review, or undone whole."""
    with transaction.atomic():
        review, edit = lock_policy(), Edit(note)
        before = draft_digest() if review.enabled else None
        rollouts = draft.rollouts()
        yield edit
        document, live = draft.read(), newest()
        edit.stops = tuple(str(each.rule or each.virtual_model) for each in rollouts if each not in document.rollouts)
        edit.version = live.number
        if not review.enabled:
            edit.version = publish(document, author, edit.note, now=now).number
            edit.published = edit.version != live.number
            return
        edit.drafted = (after := digest(document, review.environment)) != live.digest
        if after != before:
            _note_edit(review, edit, author, after)


def _note_edit(review: Review, edit: Edit, author: str, after: str) -> None:
    if edit.drafted and not review.editors:
        draft_waiting.send(Review, author=author, digest=after)
    if edit.replaces:
        edit.replaced = tuple(each for each in review.editors if each != SYSTEM)
    if not edit.drafted or (edit.replaces and review.environment is None):
        clear(review)
    if edit.drafted:
        review.editors = sorted({*review.editors, author})
        review.editor_ids = sorted({*(review.editor_ids or ()), *account_ids(author)})
        if edit.note:
            review.notes = [*(review.notes or ()), [author, edit.note[:MAX_NOTE]]][-MAX_NOTES:]
    review.approved_by = review.approved_digest = ""
    review.save()


def clear(review: Review) -> None:
    """Forget all about the draft. The caller saves the row."""
    review.editors, review.approved_by, review.approved_digest = [], "", ""
    review.editor_ids = review.notes = review.environment = None


def account_ids(author: str) -> set[str]:
    """The id of the account that has this name now, if one has. An id outlasts a change of name."""
    accounts = get_user_model()
    return {str(pk) for pk in accounts.objects.filter(**{accounts.USERNAME_FIELD: author}).values_list("pk", flat=True)}


def apply(
    document: Document,
    author: str,
    note: str = "",
    *,
    if_version: int | None = None,
    if_draft: str | None = None,
    only_rollouts: Collection[str] | None = None,
) -> Edit:
    """Replace the policy whole, or change nothing. `if_draft` is the digest of the draft that the author has seen.

    Rollouts go on unless it changes their targets. With `only_rollouts`, all but those stop.
    """
    draft.checked(document)
    with editing(author, note) as edit:
        if draft.rollouts() != document.rollouts:
            # One may have moved since the check, which took no lock.
            draft.checked(document)
        if only_rollouts is not None:
            document.rollouts = [each for each in document.rollouts if each.id in only_rollouts]
        if if_version is not None and if_version != (live := newest().number):
            raise Stale(
                Phrase("The policy is now at version {live}. Look at it again before you change it.", live=live),
                "If-Match",
            )
        if if_draft is not None:
            check_seen(if_draft)
        elif (others := set(lock_policy().editors) - {author, SYSTEM}) and _differs_from_draft(document):
            whose = series(sorted(others))
            raise Conflict(
                Phrase("This would overwrite a draft by {whose}. Publish or discard that first.", whose=whose),
                code="draft_waiting",
            )
        draft.write(document)
        edit.replaces = True
    return edit


def _differs_from_draft(document: Document) -> bool:
    return draft_digest() != digest(document, lock_policy().environment)


def roll_back(number: int, author: str, *, if_version: int | None = None, if_draft: str | None = None) -> Edit:
    """Apply an earlier version's document. It becomes a new version, or the draft: history only grows."""
    document = snapshot.document_of(version(number))
    note, begun = f"Rolled back to version {number}", {each.id for each in document.rollouts}
    return apply(document, author, note, if_version=if_version, if_draft=if_draft, only_rollouts=begun)


def check_seen(seen: str) -> None:
    if seen != draft_digest():
        raise Stale(Phrase("Someone has changed the policy since you opened this page. Look at it again."))


def publish(
    document: Document,
    author: str,
    note: str = "",
    *,
    approved_by: str = "",
    published_by: str = "",
    environment: Mapping[str, str] | None = None,
    now: datetime | None = None,
    past_draft: bool = False,
) -> Version:
    """Make a checked document live, unless it is already. Call with the policy locked.

    The document is that of the tables, unless it goes live `past_draft`, as a rollout's step does.
    """
    if not past_draft:
        draft.write_rollouts(document)
    live = Version.objects.defer("document").first()
    if environment is None:
        environment = own_environment() | (live.environment if live else {})
    if live and (live.digest, live.environment) == (digest(document), environment):
        return live
    Policy(document, environment)
    before = snapshot.document_of(live) if live else document
    changes = diff(before, document) + environment_diff(live.environment, environment) if live else []
    health.restore_moved(before, document)
    created = Version.objects.create(
        number=live.number + 1 if live else 1,
        document=msgspec.json.encode(document).decode(),
        environment=environment,
        digest=digest(document),
        author=author[:MAX_ID],
        approved_by=approved_by,
        published_by=published_by,
        note="\n".join(map(printable, note[:MAX_NOTE].splitlines())),
        summary=diff_summary(changes) if changes else "",
        created_at=now or timezone.now(),
    )
    version_published.send(Version, version=created, before=before, after=document)
    touch(snapshot.TOPIC)
    # An item may have moved to a provider that is switched off.
    touch(service.TOPIC)
    defer(snapshot.share)
    return created


def own_environment() -> dict[str, str]:
    return {name: value for name in VARIABLES if (value := os.environ.get(name, "").strip())}


@transaction.atomic
def adopt_environment() -> list[str]:
    """What a starting server does with its variables. Answers a warning for each that is not in force.

    With review, all that differ go into the draft. Without, it publishes only values that no version has had: those
    are someone's change. It neither removes a value nor brings an old one back, or a node that was left behind would
    undo that change whenever it started.
    """
    review, own, published = lock_policy(), own_environment(), newest().environment
    if not review.enabled:
        earlier = Version.objects.order_by().values_list("environment", flat=True).distinct() if own else ()
        had = {pair for environment in earlier for pair in environment.items()}
        new = {name: value for name, value in own.items() if (name, value) not in had}
        _set_environment(published | new, SYSTEM, "A server started with new environment variables")
    elif (waiting := published if review.environment is None else review.environment) | own != waiting:
        _set_environment(waiting | own, SYSTEM, "A server started with other environment variables")
    live = newest().environment
    remedy = "It waits in the draft" if review.enabled else "Adopt it on the admin's Draft and review page"
    return [
        f'{name} is "{value}" here, but the live policy has '
        + (f'"{live[name]}"' if name in live else "none")
        + f". {remedy}."
        for name, value in own.items()
        if live.get(name) != value
    ]


@transaction.atomic
def use_own_environment(author: str) -> Edit:
    """Replace the policy's variables with this process's, since a person has asked for that."""
    return _set_environment(own_environment(), author, "Adopted a server's environment variables")


def _set_environment(environment: dict[str, str], author: str, note: str) -> Edit:
    review, live = lock_policy(), newest()
    edit = Edit(note, live.number)
    if review.enabled:
        review.environment = None if environment == live.environment else environment
        review.save()
        edit.drafted = (after := draft_digest()) != live.digest
        _note_edit(review, edit, author, after)
    else:
        edit.version = publish(snapshot.document_of(live), author, note, environment=environment).number
        edit.published = edit.version != live.number
    return edit


@transaction.atomic
def publish_outside_changes() -> None:
    if not lock_policy().enabled:
        publish(draft.read(), SYSTEM, "Rows were changed outside the product", environment=newest().environment)


@transaction.atomic
def begin() -> None:
    """Give a new database its first version, which holds Auto alone."""
    lock_policy()
    if not Version.objects.exists():
        draft.write(document := draft.checked(Document(format=1)))
        publish(document, SYSTEM, "Installed")


def draft_digest() -> str:
    """Empty where rows that were changed outside the product are not a valid policy."""
    try:
        return digest(draft.read(), Review.objects.values_list("environment", flat=True).first())
    except Invalid:
        return ""
