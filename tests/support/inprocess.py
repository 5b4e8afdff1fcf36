"""Fixtures for tests that run inside this process, on Django's test database."""

import asyncio
import json
import sqlite3
import subprocess
import uuid
from contextlib import closing

import pytest
from django.contrib.auth.models import Group, User
from django.db import connection
from django.db.backends.signals import connection_created
from django.test import Client

from routingplane.access import key_management, keys
from routingplane.access.key_management import KeyTerms
from routingplane.access.models import ApiKey, KeyEvent
from routingplane.core import loop_database
from routingplane.workbench.navigation import NAVIGATION
from rules import publish
from rules.engine.document import parse
from tests.support.deployment import COMMAND, clean_environment
from tests.support.templates import template


class Api:
    """The API with one key. A reply is Django's response: `.status_code`, `.json()`."""

    def __init__(self, role="operator", project=None, **terms):
        _, self.key = key_management.create(KeyTerms(f"{role} tests", role, project), terms.pop("created_by", "tests"))
        if terms:
            row = ApiKey.objects.filter(digest=keys.digest(self.key))
            if "id" in terms:
                KeyEvent.objects.filter(key__in=row).update(key=terms["id"])
            row.update(**terms)
            keys.changed(row.get())
        self.client = Client(headers={"Authorization": f"Bearer {self.key}"})

    def call(self, method, path, body=None, **headers):
        data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body)
        return self.client.generic(method, path, data, "application/json", headers=headers)

    def get(self, path):
        return self.call("GET", path)

    def post(self, path, body=None):
        return self.call("POST", path, body)

    def put(self, path, body=None):
        return self.call("PUT", path, body)

    def route(self, **request):
        """The decision's JSON."""
        return self.post("/v1/route", request).json()


def _migrate_sqlite(home):
    subprocess.run([COMMAND, "migrate", "-v0"], env=clean_environment(ROUTINGPLANE_HOME=str(home)), check=True)


@pytest.fixture(scope="session")
def django_db_modify_db_settings(django_db_modify_db_settings_parallel_suffix):
    """SQLite's test database starts as a copy of a migrated one, so that Django finds no migration left to run."""
    if connection.vendor != "sqlite":
        return

    def restore(connection, **_):
        connection_created.disconnect(restore)
        with closing(sqlite3.connect(template("sqlite", _migrate_sqlite) / "routingplane.sqlite3")) as migrated:
            migrated.backup(connection.connection)

    connection_created.connect(restore, weak=False)


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup):
    yield
    # An open connection would keep the test database from being dropped.
    asyncio.run(loop_database.close())


@pytest.fixture
def sidebar(settings):
    settings.UNFOLD = settings.UNFOLD | {"SIDEBAR": {"navigation": NAVIGATION}}


@pytest.fixture
def api(db):
    return Api()


@pytest.fixture
def set_policy(db):
    """`set_policy(items=[...], rules=[...])` publishes a policy whose one provider is "acme"."""

    def apply(**sections):
        return publish.apply(parse({"format": 1, "providers": [{"id": "acme"}], **sections}), "tests")

    return apply


@pytest.fixture
def staff(db):
    """`staff("operator", "approver")` is a test client signed in to the admin with those roles, with its `.user`."""

    def sign_in(*roles):
        client = Client()
        client.user = User.objects.create_user(f"{'-'.join(roles)}-{uuid.uuid4().hex[:6]}", is_staff=True)
        client.user.groups.set([Group.objects.get(name=role) for role in roles])
        client.force_login(client.user, "django.contrib.auth.backends.ModelBackend")
        return client

    return sign_in
