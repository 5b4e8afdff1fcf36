"""API keys: making and revoking them, and knowing a caller from memory."""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple

from django.db import transaction
from django.utils import timezone

from routingplane.access import rates
from routingplane.access.models import ApiKey
from routingplane.core.caches import Watched, touch
from routingplane.core.errors import Forbidden, Unauthenticated

TOPIC = "keys"


class Caller(NamedTuple):
    id: int
    name: str
    role: str
    project: str | None
    expires_at: datetime | None
    rate_limit: int | None

    @property
    def author(self) -> str:
        return f"key {self.name}"

    def require(self, *roles: str) -> None:
        """An operator may do everything."""
        if self.role != "operator" and self.role not in roles:
            needed = " or ".join((*roles, "operator"))
            raise Forbidden(f"This needs a key with the role {needed}; this one's role is {self.role}.")

    def own_project(self, named: str | None) -> str | None:
        """The project that the caller means: a bound key's own by default, and never another."""
        if self.project and named and named != self.project:
            raise Forbidden(f'This key is bound to the project "{self.project}".', "project")
        return named or self.project

    def sees(self, project: str | None) -> bool:
        return not self.project or project == self.project


def _digest(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()


@transaction.atomic
def create(key: ApiKey) -> str:
    """Save a new key, and give its secret, which cannot be had again."""
    secret = "rp-" + secrets.token_hex(24)
    key.prefix, key.digest = secret[:9], _digest(secret)
    key.save()
    touch(TOPIC)
    return secret


@transaction.atomic
def revoke(ids: Iterable[int]) -> int:
    touch(TOPIC)
    return ApiKey.objects.filter(id__in=ids, revoked_at=None).update(revoked_at=timezone.now())


def _load() -> dict[str, Caller]:
    rows = ApiKey.objects.filter(revoked_at=None).values_list("digest", *Caller._fields)
    return {digest: Caller(*rest) for digest, *rest in rows}


_callers = Watched(TOPIC, _load)


def authenticate(authorization: str | None) -> Caller:
    """The caller behind an Authorization header. The request counts towards the key's rate limit."""
    scheme, _, secret = (authorization or "").partition(" ")
    if scheme.lower() != "bearer" or not secret:
        raise Unauthenticated("Send an API key as `Authorization: Bearer KEY`.")
    digest = _digest(secret.strip())
    caller = _callers.get().get(digest) or _callers.fresh().get(digest)
    if caller is None:
        raise Unauthenticated("This API key is unknown or revoked.")
    if caller.expires_at and caller.expires_at <= datetime.now(UTC):
        raise Unauthenticated("This API key has expired.")
    if caller.rate_limit is not None:
        rates.admit(caller.id, caller.rate_limit)
    return caller
