"""What the routes for keys, projects, budgets, wallets and spend take and answer."""

from datetime import datetime
from decimal import Decimal
from typing import Generic, Literal, TypedDict, TypeVar

import msgspec

T = TypeVar("T")
Amount = Decimal | int | str
Role = Literal["service", "analyst", "operator"]
KeyStatus = Literal["active", "expired", "revoked"]


class Page(msgspec.Struct, Generic[T]):
    data: list[T]
    next_cursor: str | None = None


class KeyFields(TypedDict, total=False):
    role: Role
    project: str | None
    user_id: str | None
    models: list[str] | None
    metadata: dict[str, str] | None
    rpm: int | None
    tpm: int | None
    expires_at: datetime | None


class KeyChanges(KeyFields, total=False):
    name: str


class Key(msgspec.Struct, frozen=True):
    id: str
    name: str
    role: str
    project: str | None
    user_id: str | None
    models: list[str]
    metadata: dict[str, str]
    rpm: int | None
    tpm: int | None
    expires_at: datetime | None
    status: str
    prefix: str
    created_at: datetime
    created_by: str
    revoked_at: datetime | None
    last_used_at: datetime | None


class KeyWithSecret(Key, frozen=True):
    """`key` is the secret, which cannot be had again."""

    key: str

    def __repr__(self) -> str:
        """Without the secret, so that logging the object does not leak it."""
        return f"KeyWithSecret(id={self.id!r}, name={self.name!r}, prefix={self.prefix!r})"


class ProjectFields(TypedDict, total=False):
    name: str
    required_tags: list[str]
    webhook_url: str
    on_expiry: Literal["charge", "release"]
    reveal_model: bool
    prepaid: bool
    low_credits: Amount


class Project(msgspec.Struct, frozen=True):
    id: str
    name: str
    required_tags: list[str]
    webhook_url: str | None
    webhook_secret: str | None
    on_expiry: str
    reveal_model: bool
    prepaid: bool = False
    low_credits: Decimal | None = None


class Only(TypedDict, total=False):
    users: list[str]
    keys: list[str]
    metadata: dict[str, list[str]]


class BudgetFields(TypedDict, total=False):
    period: Literal["total", "day", "week", "month"]
    timezone: str
    per_user: bool
    per_key: bool
    only: Only
    caps: dict[str, Amount]


class Budget(msgspec.Struct, frozen=True):
    project: str
    name: str
    cap_usd: Decimal
    spent_usd: Decimal
    held_usd: Decimal
    period: str
    timezone: str
    resets_at: datetime | None
    per_user: bool = False
    per_key: bool = False
    only: Only | None = None
    caps: dict[str, Decimal] | None = None
    user_id: str | None = None
    key: str | None = None


class ExpiringCredits(msgspec.Struct, frozen=True):
    reference: str | None
    credits: Decimal
    expires_at: datetime


class Wallet(msgspec.Struct, frozen=True):
    project: str
    user_id: str
    balance_credits: Decimal
    held_credits: Decimal
    expiring: list[ExpiringCredits] = []


class Spend(msgspec.Struct, frozen=True):
    """`group` is None for calls that have no such value."""

    group: str | None
    calls: int
    cost_usd: Decimal
    credits: Decimal
    unpriced_calls: int = 0


class Model(msgspec.Struct, frozen=True):
    id: str
    name: str
    model: str
    owned_by: str
    category: str
    tier: str | None
    context_window: int | None
    max_output: int | None
    capabilities: list[str]
