"""Knowing the caller behind a secret, from memory. `key_management` makes and changes the keys."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from django.utils import timezone

from routingplane.access import last_use
from routingplane.access.caller import Caller
from routingplane.access.models import ApiKey, OldSecret, number_of, public_id
from routingplane.core.caches import CachedRows, touch
from routingplane.core.errors import Unauthenticated

TOPIC = "keys"
_COLUMNS = ("id", "name", "role", "project", "user_id", "allowed_models", "metadata", "rate_limit", "token_limit")
_NO_MODELS = frozenset[str]()


def digest(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()


def changed(key: ApiKey) -> None:
    """Call in the transaction that changes a key. Every process then reads all of the key's secrets again."""
    touch(TOPIC, key.digest, *key.old_secrets.values_list("digest", flat=True))


def _load(digests: Collection[str] | None) -> dict[str, Caller]:
    current = ApiKey.objects.filter(revoked_at=None)
    old = OldSecret.objects.filter(key__revoked_at=None, valid_until__gt=timezone.now())
    if digests is not None:
        current, old = current.filter(digest__in=digests), old.filter(digest__in=digests)
    callers = {row[0]: _caller(*row[1:]) for row in current.values_list("digest", "expires_at", *_COLUMNS)}
    of_key = [f"key__{name}" for name in ("expires_at", *_COLUMNS)]
    for found, valid_until, expires_at, *rest in old.values_list("digest", "valid_until", *of_key):
        callers[found] = _caller(min(valid_until, expires_at or valid_until), *rest)
    return callers


def _caller(expires_at: datetime | None, number: int, *columns: Any) -> Caller:
    name, role, project, user_id, models, metadata, rpm, tpm = columns
    allowed = frozenset(models) if models else _NO_MODELS
    return Caller(public_id(number), name, role, project, user_id, allowed, metadata, rpm, tpm, expires_at)


_callers = CachedRows(TOPIC, _load)


def valid_callers(key_ids: Iterable[str]) -> dict[str, Caller]:
    """Those of these keys that are neither revoked nor expired, as the database has them now."""
    rows = ApiKey.objects.filter(ApiKey.with_status("active"), pk__in=[number_of(each) or 0 for each in key_ids])
    return {(caller := _caller(*row)).id: caller for row in rows.values_list("expires_at", *_COLUMNS)}


def secret_in(authorization: str | None, x_api_key: str | None = None) -> str:
    """The key in a request's headers, or "" if there is none."""
    scheme, _, secret = (authorization or "").partition(" ")
    return (secret.strip() if scheme.lower() == "bearer" else "") or (x_api_key or "").strip()


async def authenticate(secret: str) -> Caller:
    """The caller whose key this is. Its rate limits are checked apart, by `rates.admit`."""
    if not secret:
        raise Unauthenticated("Send an API key as `Authorization: Bearer KEY` or `x-api-key: KEY`.")
    if (caller := await _callers.find(digest(secret))) is None:
        raise Unauthenticated("This API key is unknown or revoked.")
    if caller.expires_at and caller.expires_at <= datetime.now(UTC):
        raise Unauthenticated("This API key has expired.")
    last_use.note(caller.id)
    return caller
