"""Inserts, finds and changes many rows at once, without the ORM's cost for each value."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, TypeVar

import msgspec
from django.db import connection
from django.db.models import F, Lookup, Model, QuerySet, Subquery

from routingplane.core import database

M = TypeVar("M", bound=Model)
_POSTGRES_TYPES = {
    "BooleanField": "bool",
    "CharField": "text",
    "DateTimeField": "timestamptz",
    "FloatField": "float8",
    "TextField": "text",
    "UUIDField": "uuid",
}
_encode = msgspec.json.Encoder().encode


class IdIn(Lookup):
    """A filter like `id__in`, with the ids in one parameter. They have no control characters."""

    prepare_rhs = False

    def __init__(self, ids: Iterable[str]) -> None:
        super().__init__(F("id"), _encode(list(ids)).decode())

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, list[Any]]:
        column, _ = self.process_lhs(compiler, connection)
        if connection.vendor == "postgresql":
            return f"{column} = ANY(%s::text[])", [f"{{{self.rhs[1:-1]}}}"]
        return f"{column} IN (SELECT value FROM json_each(%s))", [self.rhs]


class _SkipLocked(Subquery):
    template = "(%(subquery)s FOR NO KEY UPDATE SKIP LOCKED)"


def unlocked(rows: QuerySet[M]) -> QuerySet[M]:
    """Those of the rows that nobody has locked, to update or delete.

    `select_for_update` would keep them locked while Python prepares the change, and requests would wait for that.
    """
    if not database.is_postgres():
        return rows
    return QuerySet(rows.model).filter(pk__in=_SkipLocked(rows.values("pk")))


class Insert:
    """`on_conflict` is the action for an id that is taken. The first column is the id."""

    def __init__(self, model: type[Model], columns: Sequence[str], on_conflict: str) -> None:
        fields = {field.name: field for field in model._meta.fields}
        kinds = [_POSTGRES_TYPES.get(fields[n].get_internal_type()) or fields[n].db_type(connection) for n in columns]
        head = f"INSERT INTO {model._meta.db_table} ({', '.join(columns)})"
        tail = f"ON CONFLICT (id) {on_conflict}"
        # One JSON parameter costs a tenth of what adapting each value does.
        values = ", ".join(f"(r->>{n})::{kind}" for n, kind in enumerate(kinds))
        self._postgres = f"{head} SELECT {values} FROM jsonb_array_elements(%s::jsonb) AS r {tail} RETURNING id::text"
        self._sqlite = f"{head} VALUES ({', '.join(['%s'] * len(columns))}) {tail}"

    def __call__(self, rows: Sequence[Sequence[Any]]) -> set[str]:
        """The ids of the rows that were written."""
        if not rows:
            return set()
        with connection.cursor() as cursor:
            if database.is_postgres():
                cursor.execute(self._postgres, [_encode(rows).decode()])
                return {written for (written,) in cursor.fetchall()}
            stamp, written = connection.ops.adapt_datetimefield_value, set()
            for each in rows:
                cursor.execute(self._sqlite, [stamp(value) if type(value) is datetime else value for value in each])
                if cursor.rowcount:
                    written.add(each[0])
            return written
