"""The locks on a project's money. They are always taken in this order, so two transactions cannot deadlock:

1. the project, 2. its users, 3. its keys (advisory locks), 4. balance rows, by id.

A posting shares the advisory locks with other postings. Whoever sums the ledger to make or change a balance takes one
of them alone, so that no posting falls between the sum and the row. SQLite has one writer at a time and needs none.
"""

from collections.abc import Collection

from django.db import connection

from routingplane.core import database


def for_postings(spenders: Collection[tuple[str, str]]) -> list[int]:
    """The numbers of the project and user locks for these (project, user) pairs. `billing_book` adds the keys'."""
    projects = {database.lock_key("balance", project, "") for project in {project for project, _ in spenders}}
    return sorted(projects) + sorted(database.lock_key("balance", *each) for each in spenders if each[1])


def lock_project(project: str) -> None:
    database.lock("balance", project, "")


def lock_user(project: str, user_id: str, *, shared: bool = False) -> None:
    database.lock("balance", project, "", shared=True)
    database.lock("balance", project, user_id, shared=shared)


def lock_key(project: str, key_id: str) -> None:
    database.lock("balance", project, "", shared=True)
    if database.is_postgres():
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(hashtext(%s), hashtext(%s))", [project, key_id])
