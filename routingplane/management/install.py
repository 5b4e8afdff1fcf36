"""Gets a database ready for a command."""

import logging

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from billing.models import Project
from routingplane.access.roles import create_groups
from routingplane.core import database
from rules import publish
from rules.engine.vocabulary import DEFAULT_PROJECT

log = logging.getLogger(__name__)


def _pending() -> tuple[bool, bool]:
    """Whether migrations are waiting, and whether the database is new."""
    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes())), not executor.loader.applied_migrations


def _write_ahead() -> None:
    if not database.is_postgres() and not connection.in_atomic_block:
        connection.cursor().execute("PRAGMA journal_mode=WAL")


def _check_encoding() -> None:
    if not database.is_postgres():
        return
    connection.ensure_connection()
    encoding = connection.connection.info.parameter_status("server_encoding")
    complaint = f"The database's encoding is {encoding}. Create it with `createdb -E UTF8 -T template0`."
    # What `initdb` makes where no locale is set. It keeps any text, but not every JSON value.
    if encoding == "SQL_ASCII":
        log.warning(complaint)
    elif encoding != "UTF8":
        raise CommandError(complaint)


def prepare() -> None:
    """An embedded or empty database is migrated. A shared one that is in use is upgraded only when a person says."""
    _check_encoding()
    with database.alone("migrate", wait=True):
        pending, new = _pending()
        if not pending:
            _write_ahead()  # a database restored from `VACUUM INTO` has lost the setting
            return
        if settings.DATABASE_URL and not new:
            raise CommandError("The database is from an earlier release. Back it up, then run `routingplane migrate`.")
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


def furnish() -> None:
    """What every installation has from the start. Runs after each `migrate`."""
    if _pending()[0]:
        return
    _write_ahead()
    Project.objects.get_or_create(id=DEFAULT_PROJECT, defaults={"name": "Default"})
    publish.begin()
    create_groups()
