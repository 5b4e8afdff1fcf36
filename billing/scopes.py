"""Which ledger entries count in a balance: those of a project, a user, a key or a tag, or those of a wallet."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Annotated, Any, NamedTuple

import msgspec
from django.db.models import F, Func, QuerySet, TextField, Value
from django.db.models.lookups import In
from msgspec import Meta

from billing.models import Balance, Budget, Entry, Filter
from routingplane.core.language import Phrase
from rules.engine.request import MAX_METADATA_KEYS
from rules.engine.vocabulary import Id, Text

MAX_LISTED = 10_000
# The key id of the judge's calls. No API key can have it. They are booked to the project, and never to a user.
JUDGE_KEY = "judge"


class Spender(NamedTuple):
    """Who makes a call, as far as budgets are concerned."""

    user_id: str | None = None
    key_id: str | None = None
    metadata: Mapping[str, str] | None = None


class Only(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A call must match every part that is given. An empty `users` or `keys` is no condition."""

    users: Annotated[list[Id], Meta(max_length=MAX_LISTED)] = []
    keys: Annotated[list[Id], Meta(max_length=MAX_LISTED)] = []
    metadata: Annotated[dict[Id, Annotated[list[Text], Meta(min_length=1)]], Meta(max_length=MAX_METADATA_KEYS)] = {}

    def __post_init__(self) -> None:
        if sum(map(len, self.metadata.values())) > MAX_LISTED:
            raise ValueError(Phrase("`metadata` has more values than the limit of {limit:,}", limit=MAX_LISTED))


class MetadataValue(Func):
    """One value of an entry's metadata, as text. Django's own lookup would take the name "0" for a position."""

    template, arg_joiner, output_field = "(%(expressions)s::text)", " ->> ", TextField()

    def __init__(self, name: str) -> None:
        super().__init__(F("metadata"), Value(name))

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        template = "(SELECT value FROM json_each(%(expressions)s)"
        return self.as_sql(compiler, connection, template=template, arg_joiner=") WHERE key = ", **context)


class Scope:
    """A set of entries. `per` is "user" or "key" if each of those holders has a balance of its own.

    `id` is the `scope` column of its balances. `counts`, `entries` and the PostgreSQL function `billing_book` must
    agree on which entries are in the set.
    """

    def __init__(self, id: str, per: str = "", only: dict[str, Any] | None = None) -> None:
        self.id, self.per, self.only = id, per, only or {}
        self.is_wallet = id == "wallet"
        self.holder_column = "holder" if id else "user_id"
        self._users, self._keys = (frozenset(self.only.get(name, ())) for name in ("users", "keys"))
        self._metadata = [(name, frozenset(values)) for name, values in self.only.get("metadata", {}).items()]

    def counts(self, spender: Spender) -> bool:
        """Whether the spender's calls count in one of this scope's balances."""
        return bool(not self.per or self.holder(spender)) and self.covers(spender)

    def covers(self, spender: Spender) -> bool:
        """Whether the spender matches `only`."""
        if self._users and spender.user_id not in self._users or self._keys and spender.key_id not in self._keys:
            return False
        metadata = spender.metadata or {}
        return all(metadata.get(name) in values for name, values in self._metadata)

    def holder(self, spender: Spender) -> str:
        return (spender.user_id if self.per == "user" else spender.key_id if self.per else "") or ""

    def entries(self, project: Any, holder: Any = "", among: QuerySet[Entry] | None = None) -> QuerySet[Entry]:
        """With no holder, those of all holders. `project` and `holder` may be expressions."""
        entries = (Entry.objects.all() if among is None else among).filter(project=project)
        if self.per == "key":
            entries = entries.filter(key_id=holder) if holder else entries.filter(key_id__isnull=False)
        elif self.per and holder:
            # The exclusion lets the planner use the partial index on users.
            entries = entries.filter(user_id=holder).exclude(user_id="")
        if self._users:
            entries = entries.filter(user_id__in=self._users).exclude(user_id="")
        if self._keys:
            entries = entries.filter(key_id__in=self._keys)
        return entries.filter(*(In(MetadataValue(name), sorted(values)) for name, values in self._metadata))

    def amounts(self) -> dict[str, Any]:
        """What an entry adds to each column of a balance."""
        if self.is_wallet:
            return {"spent": -F("wallet"), "held": F("held_credits")}
        return {"spent": F("cost"), "held": F("held")}

    def balances(self) -> QuerySet[Balance]:
        if self.id:
            # The second condition is that of the partial index.
            return Balance.objects.filter(scope=self.id, scope__gt="")
        return Balance.objects.filter(user_id__gt="") if self.per else Balance.objects.filter(user_id="")


PROJECT, USER, WALLET = Scope(""), Scope("", "user"), Scope("wallet", "user")


def scope_of(budget: Budget) -> Scope:
    """Budgets that count the same entries get the same id, and so share their balances."""
    per = "user" if budget.per_user else "key" if budget.per_key else ""
    if not budget.only and per != "key":
        return USER if per else PROJECT
    content = msgspec.json.encode([budget.project_id, per, budget.only or {}], order="sorted")
    return Scope(sha256(content).hexdigest()[:32], per, budget.only)


def stored_scopes(filters: QuerySet[Filter]) -> list[Scope]:
    return [Scope(*each) for each in filters.values_list("id", "per", "only")]
