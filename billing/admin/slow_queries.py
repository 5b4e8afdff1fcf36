"""A time limit for the queries behind a form of filters."""

from collections.abc import Iterator
from contextlib import contextmanager

from django import forms
from django.db import OperationalError, connection
from django.utils.translation import gettext as _
from psycopg.errors import QueryCanceled

from routingplane.core import database

LIMIT_SECONDS = 15


@contextmanager
def time_limited(form: forms.BaseForm) -> Iterator[None]:
    """Filters that seldom meet can read much of a table, and must not tie up the admin's few threads.

    The reads inside share one snapshot. If one takes too long, the block ends and the form gets an error.
    """
    try:
        with database.snapshot():
            if database.is_postgres():
                connection.cursor().execute(f"SET LOCAL statement_timeout = '{LIMIT_SECONDS}s'")
            yield
    except OperationalError as error:
        if not isinstance(error.__cause__, QueryCanceled):
            raise
        message = _("This took more than %(seconds)s seconds. Narrow the range of time.")
        form.add_error(None, message % {"seconds": LIMIT_SECONDS})
