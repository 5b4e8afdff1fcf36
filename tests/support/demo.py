"""A running `routingplane demo`, and people who visit its admin without a browser."""

import json
import re
import sqlite3
from contextlib import closing

import requests

_NOT_DATA = re.compile(r"auth_permission|django_content_type|django_migrations|django_session|sqlite_|core_")
# These hold codes, for which the admin has words of its own.
_CODES = {"action", "kind", "period", "role", "state", "status", "strategy", "summary", "warmth"}


class Visitor(requests.Session):
    def __init__(self, url, language):
        super().__init__()
        self.url, self.trust_env = url, False
        self.headers["Accept-Language"] = language
        self.open("/admin/login/")

    def open(self, path, **options):
        return self.get(self.url + path, **options)

    def submit(self, path, fields=(), **options):
        return self.post(self.url + path, {**dict(fields), "csrfmiddlewaretoken": self.cookies["csrftoken"]}, **options)


class Demo:
    def __init__(self, port, log, home):
        self.log = log
        self.port, self.url, self.home = port, f"http://127.0.0.1:{port}", home
        self.key, self.password = (re.search(rf"{name}: +(\S+)", log)[1] for name in ("API key", "Password"))

    def signed_in(self, language):
        visitor = Visitor(self.url, language)
        visitor.submit("/admin/login/", {"username": "admin", "password": self.password})
        return visitor

    def database(self):
        return closing(sqlite3.connect(next(self.home.rglob("*.sqlite3"))))

    def stored_text(self, codes=True):
        """Every string in the database, also those inside JSON columns."""
        found = set()
        with self.database() as database:
            columns = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
            for table, column in database.execute(columns).fetchall():
                if not _NOT_DATA.match(table) and (codes or column not in _CODES):
                    texts = f"SELECT DISTINCT [{column}] FROM {table} WHERE typeof([{column}]) = 'text'"
                    for (value,) in database.execute(texts):
                        found.update(_strings(json.loads(value) if value[:2] in ('{"', '["', "[{") else value))
        return found


def _strings(value):
    if isinstance(value, dict | list):
        return [text for each in (value.values() if isinstance(value, dict) else value) for text in _strings(each)]
    return [value] if isinstance(value, str) else []
