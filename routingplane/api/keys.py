"""API keys. Only an operator key may use these routes."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from django.http import HttpResponse
from msgspec import Meta
from rest_framework.request import Request

from routingplane.access import key_management
from routingplane.access.key_management import MAX_GRACE_SECONDS, KeyChanges, KeyTerms, Role
from routingplane.access.models import ApiKey
from routingplane.api.base import Stored, answer, body_of, query_of
from routingplane.api.pagination import Listing, Page, PageQuery
from routingplane.api.schema import documented
from rules.engine.vocabulary import Id

_TAG = "keys"
_NOT_CACHED = {"Cache-Control": "no-store"}
KeyStatus = Literal["active", "expired", "revoked"]


class Key(msgspec.Struct):
    """`prefix` is how the secret starts. `last_used_at` may be up to a minute behind."""

    id: str
    name: str
    role: Role
    project: str | None
    user_id: str | None
    models: list[str]
    metadata: dict[str, str]
    rpm: int | None
    tpm: int | None
    expires_at: datetime | None
    status: KeyStatus
    prefix: str
    created_at: datetime
    created_by: str
    revoked_at: datetime | None
    last_used_at: datetime | None


class KeyWithSecret(Key):
    """`key` is the secret. It is shown this once."""

    key: str


class Rotation(msgspec.Struct, forbid_unknown_fields=True):
    """The old secret goes on working for `grace_seconds`."""

    grace_seconds: Annotated[int, Meta(ge=0, le=MAX_GRACE_SECONDS)] = 0


class KeysQuery(PageQuery):
    name: Id | None = None
    project: Id | None = None
    user_id: Id | None = None
    status: KeyStatus | None = None


def _fields(key: ApiKey) -> dict[str, Any]:
    return {
        "id": key.public_id,
        "name": key.name,
        "role": key.role,
        "project": key.project_id,
        "user_id": key.user_id,
        "models": key.allowed_models or [],
        "metadata": key.metadata or {},
        "rpm": key.rate_limit,
        "tpm": key.token_limit,
        "expires_at": key.expires_at,
        "status": key.status,
        "prefix": key.prefix,
        "created_at": key.created_at,
        "created_by": key.created_by,
        "revoked_at": key.revoked_at,
        "last_used_at": key.last_used_at,
    }


def _shown(key: ApiKey) -> Key:
    return Key(**_fields(key))


class Keys(Listing):
    query = KeysQuery

    @documented("List keys, oldest first", _TAG, {200: Page[Key]}, query=KeysQuery)
    def get(self, request: Request) -> HttpResponse:
        query = query_of(request, KeysQuery)
        wanted = {name: value for name in ("name", "project", "user_id") if (value := getattr(query, name))}
        rows = ApiKey.objects.select_related("last_use").filter(**wanted)
        return self.paged(rows.filter(ApiKey.with_status(query.status)) if query.status else rows, _shown)

    @documented("Create a key", _TAG, {201: KeyWithSecret}, body=KeyTerms)
    def post(self, request: Request) -> HttpResponse:
        key, secret = key_management.create(body_of(request, KeyTerms), self.caller.author)
        return answer(KeyWithSecret(**_fields(key), key=secret), 201, _NOT_CACHED)


class OneKey(Stored):
    @documented("Read a key", _TAG, {200: Key}, errors=[404])
    def get(self, request: Request, id: str) -> HttpResponse:
        return answer(_shown(key_management.find(id)))

    @documented("Change a key", _TAG, {200: Key}, body=KeyChanges, errors=[404, 409])
    def patch(self, request: Request, id: str) -> HttpResponse:
        changes = body_of(request, KeyChanges)
        return answer(_shown(key_management.change(key_management.find(id), changes, self.caller.author)))

    @documented("Revoke a key", _TAG, {200: Key}, errors=[404])
    def delete(self, request: Request, id: str) -> HttpResponse:
        return answer(_shown(key_management.revoke(key_management.find(id), self.caller.author)))


class Rotate(Stored):
    @documented("Give a key a new secret", _TAG, {200: KeyWithSecret}, body=Rotation, errors=[404, 409])
    def post(self, request: Request, id: str) -> HttpResponse:
        grace_seconds = body_of(request, Rotation).grace_seconds
        key, secret = key_management.rotate(key_management.find(id), grace_seconds, self.caller.author)
        return answer(KeyWithSecret(**_fields(key), key=secret), headers=_NOT_CACHED)
