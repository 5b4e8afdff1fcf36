"""Making, changing, rotating and revoking keys. The API, the command and the admin all come through here."""

import re
import secrets
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal

import msgspec
from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from msgspec import UNSET, Meta, UnsetType

from billing.models import Project
from routingplane.access import keys
from routingplane.access.caller import author_of
from routingplane.access.models import MAX_NAME, ApiKey, KeyEvent, OldSecret, number_of
from routingplane.core.errors import Conflict, Invalid, NotFound
from routingplane.core.language import Phrase
from rules import snapshot
from rules.engine.request import MAX_METADATA_KEYS
from rules.engine.resolve import Names
from rules.engine.vocabulary import MAX_COUNT, MAX_ID, Id, Text

MAX_MODELS = 1000
MAX_GRACE_SECONDS = 366 * 86_400
PREFIX_LENGTH = 9

Role = Literal["service", "operator", "analyst"]
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME)]
Models = Annotated[list[Id], Meta(max_length=MAX_MODELS, description="What the key may ask for. Empty allows all.")]
Metadata = Annotated[dict[Id, Text], Meta(max_length=MAX_METADATA_KEYS, description="Added to each request.")]
PerMinute = Annotated[int, Meta(ge=1, le=MAX_COUNT)]

# For each field of `KeyTerms`, the column that stores it.
COLUMNS = {
    "name": "name",
    "role": "role",
    "project": "project_id",
    "user_id": "user_id",
    "models": "allowed_models",
    "metadata": "metadata",
    "rpm": "rate_limit",
    "tpm": "token_limit",
    "expires_at": "expires_at",
}
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


class KeyTerms(msgspec.Struct, forbid_unknown_fields=True):
    """Who a key is for, and what it may do. A time with no zone is UTC."""

    name: Name
    role: Role = "service"
    project: Id | None = None
    user_id: Id | None = None
    models: Models | None = None
    metadata: Metadata | None = None
    rpm: PerMinute | None = None
    tpm: PerMinute | None = None
    expires_at: datetime | None = None


class KeyChanges(msgspec.Struct, forbid_unknown_fields=True):
    """A field that is left out stays as it is. Null clears it."""

    name: Name | UnsetType = UNSET
    role: Role | UnsetType = UNSET
    project: Id | None | UnsetType = UNSET
    user_id: Id | None | UnsetType = UNSET
    models: Models | None | UnsetType = UNSET
    metadata: Metadata | None | UnsetType = UNSET
    rpm: PerMinute | None | UnsetType = UNSET
    tpm: PerMinute | None | UnsetType = UNSET
    expires_at: datetime | None | UnsetType = UNSET


def find(key_id: str) -> ApiKey:
    if not (key := ApiKey.objects.select_related("last_use").filter(pk=number_of(key_id) or 0).first()):
        raise NotFound(Phrase('No key has the id "{id}".', id=key_id), "id")
    return key


def named(name: str) -> QuerySet[ApiKey]:
    """The keys of this name that are not revoked."""
    return ApiKey.objects.filter(name=name, revoked_at=None).order_by("pk")


def new_secret() -> str:
    return "rp-" + secrets.token_hex(24)


@transaction.atomic
def create(terms: KeyTerms, author: str, secret: str | None = None) -> tuple[ApiKey, str]:
    """The new key and its secret, which cannot be had again."""
    key, secret = ApiKey(created_by=author[:MAX_ID]), secret or new_secret()
    _apply(key, terms)
    _set_secret(key, secret)
    _save(key, "created", author, key.name)
    return key, secret


@transaction.atomic
def change(key: ApiKey, changes: KeyChanges, author: str) -> ApiKey:
    key = _lock_unrevoked(key)
    before = _values(key)
    _apply(key, changes)
    if differences := [_describe(name, before[name], now) for name, now in _values(key).items() if now != before[name]]:
        _save(key, "changed", author, before["name"], "; ".join(differences))
    return key


@transaction.atomic
def rotate(key: ApiKey, grace_seconds: int, author: str, secret: str | None = None) -> tuple[ApiKey, str]:
    """Give the key a new secret. No earlier secret outlasts the grace period, even one that had been given longer."""
    key, secret, now = _lock_unrevoked(key), secret or new_secret(), timezone.now()
    until = now + timedelta(seconds=grace_seconds)
    OldSecret.objects.create(key=key, digest=key.digest, valid_until=until)
    key.old_secrets.filter(valid_until__gt=until).update(valid_until=until)
    end = f"works until {until:%Y-%m-%d %H:%M:%S} UTC" if grace_seconds else "stopped at once"
    detail = f"The old secret {key.prefix}… {end}"
    _set_secret(key, secret)
    _save(key, "rotated", author, key.name, detail)
    # Only now, since `_save` tells every process which of the key's secrets to read again.
    key.old_secrets.filter(valid_until__lte=now).delete()
    return key, secret


@transaction.atomic
def revoke(key: ApiKey, author: str) -> ApiKey:
    """This is final. Revoking again changes nothing."""
    key = _lock(key)
    if not key.revoked_at:
        key.revoked_at = timezone.now()
        _save(key, "revoked", author, key.name)
    return key


def authors_held_by(username: str) -> set[str]:
    """The authors of edits that may be this person's own: every name of every key whose secret they were shown.

    That includes the keys that such a key has made or rotated.
    """
    found: set[str] = set()
    holders = {username}
    while holders:
        shown = KeyEvent.objects.filter(action="rotated", author__in=holders).values("key")
        held = ApiKey.objects.filter(Q(pk__in=shown) | Q(created_by__in=holders))
        names = held.values_list("name", "events__key_name")
        holders = {author_of(name) for pair in names for name in pair if name} - found
        found |= holders
    return found


def _lock(key: ApiKey) -> ApiKey:
    return ApiKey.objects.select_for_update(no_key=True).get(pk=key.pk)


def _lock_unrevoked(key: ApiKey) -> ApiKey:
    if (key := _lock(key)).revoked_at:
        message = Phrase("The key {id} is revoked, which is final. Make a new one.", id=key.public_id)
        raise Conflict(message, "id", code="key_revoked")
    return key


def _values(key: ApiKey) -> dict[str, Any]:
    return {name: getattr(key, column) for name, column in COLUMNS.items()}


def _apply(key: ApiKey, terms: KeyTerms | KeyChanges) -> None:
    given = {name: value for name, value in msgspec.structs.asdict(terms).items() if value is not UNSET}
    name, project = given.get("name"), given.get("project")
    if name and name != key.name and (name.isspace() or _CONTROL_CHARACTER.search(name)):
        raise Invalid(Phrase("`name` must be one line of text, with no NUL or other control character."), "name")
    if project and not Project.objects.filter(id=project).exists():
        raise Invalid(Phrase('No project has the id "{project}".', project=project), "project", code="unknown_project")
    if given.get("models"):
        given["models"] = _item_ids(given["models"], kept=set(key.allowed_models or ()))
    if given.get("expires_at"):
        given["expires_at"] = _in_utc(given["expires_at"])
    for field, value in given.items():
        setattr(key, COLUMNS[field], value or None)
    if key.role == "operator" and (key.project_id or key.user_id):
        if key.project_id:
            field, message = "project", Phrase("An operator key cannot be bound to a project.")
        else:
            field, message = "user_id", Phrase("An operator key cannot be bound to a user.")
        raise Invalid(message, field if field in given else "role")


def _item_ids(models: list[str], kept: set[str]) -> list[str]:
    """An item that the key lists already may stay, even if it has since been retired."""
    names = Names(snapshot.live.fresh().document.items)
    return list(dict.fromkeys(each if each in kept else names.item_id(each, "models", auto=True) for each in models))


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except OverflowError:
        raise Invalid(Phrase("`expires_at` is outside the years 1 to 9999."), "expires_at") from None


def _set_secret(key: ApiKey, secret: str) -> None:
    key.prefix, key.digest = secret[:PREFIX_LENGTH], keys.digest(secret)


def _describe(name: str, before: Any, after: Any) -> str:
    before, after = ("none" if each is None else msgspec.json.encode(each).decode() for each in (before, after))
    return f"{name}: {before} → {after}"


def _save(key: ApiKey, action: str, author: str, name_before: str, detail: str = "") -> None:
    key.save()
    KeyEvent.objects.create(key=key, action=action, author=author[:MAX_ID], key_name=name_before, detail=detail)
    keys.changed(key)
