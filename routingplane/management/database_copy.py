"""Copies an embedded installation's SQLite database into a new PostgreSQL one, whole or not at all."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from django.apps import apps
from django.contrib.auth.models import User
from django.core.management.color import no_style
from django.db import OperationalError, connection, connections, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model

from billing.models import Budget, Entry
from routingplane.access.models import ApiKey
from routingplane.audit.models import Result
from routingplane.core.errors import Conflict, Invalid
from rules.models import Version

SOURCE = "embedded"


def copy_database(source: Path) -> int:
    """Returns the number of rows. The source is left as it was."""
    if not source.is_file():
        raise Invalid(f"There is no embedded database at {source}. Set ROUTINGPLANE_HOME to its directory.")
    models = [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]
    with _opened_alone(source), transaction.atomic():
        if _migrations(SOURCE) != _migrations("default"):
            raise Conflict("The embedded database is from another release. Run `routingplane migrate` on it first.")
        if Version.objects.count() > 1 or any(each.objects.exists() for each in (User, ApiKey, Budget, Entry, Result)):
            raise Conflict("The PostgreSQL database is already in use. Move into a new, empty one.")
        # Migrating made a few rows, such as permissions, under numbers of its own.
        tables = [model._meta.db_table for model in models]
        connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), tables))
        rows = sum(map(_copy_table, models))
        with connection.cursor() as cursor:
            for statement in (*connection.ops.sequence_reset_sql(no_style(), models), "ANALYZE"):
                cursor.execute(statement)
    return rows


@contextmanager
def _opened_alone(source: Path) -> Iterator[None]:
    """A server that went on writing would book money that the copy never saw."""
    options = {"timeout": 0, "init_command": "PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT"}
    sqlite = {"ENGINE": "django.db.backends.sqlite3", "NAME": source, "OPTIONS": options}
    connections.settings[SOURCE] = connection.settings_dict | sqlite
    with closing(connections[SOURCE]) as embedded:
        try:
            embedded.ensure_connection()
        except OperationalError as error:
            raise Conflict(f"Cannot have {source} alone ({error}). Stop `routingplane serve` first.") from None
        yield


def _migrations(alias: str) -> set[tuple[str, str]]:
    return set(MigrationRecorder(connections[alias]).applied_migrations())


def _copy_table(model: type[Model]) -> int:
    """By COPY, not by saving models, which would stamp every `auto_now` field afresh."""
    fields, quote, count = model._meta.concrete_fields, connection.ops.quote_name, 0
    rows = model._base_manager.using(SOURCE).order_by().values_list(*(field.attname for field in fields))
    columns = ", ".join(quote(str(field.column)) for field in fields)
    with (
        connection.cursor() as cursor,
        cursor.copy(f"COPY {quote(model._meta.db_table)} ({columns}) FROM STDIN") as copy,
    ):
        for row in rows.iterator():
            copy.write_row([field.get_db_prep_save(each, cursor.db) for field, each in zip(fields, row, strict=True)])
            count += 1
    return count
