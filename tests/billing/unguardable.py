"""The product's settings, but SQLite's transactions are left out once the home has a file named `unguarded`."""

import time

from django.db.backends.signals import connection_created
from django.dispatch import receiver

from routingplane.settings import *  # noqa: F403
from routingplane.settings import HOME


def without_transactions(execute, sql, *rest):
    if (HOME / "unguarded").exists():
        if sql.startswith(("BEGIN", "SAVEPOINT", "RELEASE")):
            return None
        # A pause between the check and the write, so that a gap which is there is also hit.
        if sql.startswith('INSERT INTO "billing_entry"'):
            time.sleep(0.05)
    return execute(sql, *rest)


@receiver(connection_created)
def wrap(connection, **_):
    connection.execute_wrappers[:] = [without_transactions]
