"""routingplane as its users run it: real commands and server processes, in a scratch directory."""

import contextlib
import os
import secrets
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from django.contrib.auth.hashers import PBKDF2PasswordHasher

from tests.support.client import Client, answers
from tests.support.processes import Process, eventually, free_port
from tests.support.servers import Postgres, Redis, scratch_directory
from tests.support.templates import template

COMMAND = Path(sys.executable).with_name("routingplane")
SECRET_KEY = secrets.token_urlsafe(50)
PROVIDER_KEY = "sk-local-5d0c7be41a9f"
# All else stays out, so that a developer's own DATABASE_URL or provider keys never reach a test's server.
INHERITED = ("PATH", "HOME", "LANG", "LC_ALL", "TMPDIR")

CREATE_USER = """
    INSERT INTO auth_user
        (username, password, is_superuser, is_staff, is_active, first_name, last_name, email, date_joined)
    VALUES (%s, %s, %s, true, true, '', '', '', CURRENT_TIMESTAMP) RETURNING id
"""
JOIN_GROUP = "INSERT INTO auth_user_groups (user_id, group_id) VALUES (%s, (SELECT id FROM auth_group WHERE name = %s))"


class Login(NamedTuple):
    name: str
    password: str


def clean_environment(**variables):
    return {name: os.environ[name] for name in INHERITED if name in os.environ} | {"PYTHONUNBUFFERED": "1"} | variables


class Web(Process):
    def __init__(self, name, directory, env):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = [COMMAND, "serve", "--port", self.port, "--workers", 1]
        super().__init__(name, command, directory, env=env, ready=lambda: answers(self.port, "/readyz"))

    def start_directly(self, home):
        """Starts the server that `serve` would become, and saves the third of the time that goes on its checks."""
        from routingplane.server import start

        usual = self.command, self.options
        self.command = start.granian_command("127.0.0.1", self.port, 1)
        self.options = {
            **self.options,
            "env": self.options["env"] | start.prepare_environment(home, "127.0.0.1", self.port),
        }
        self.start(wait=False)
        self.command, self.options = usual

    @property
    def server(self):
        """The child process that answers requests. Its parent replaces it if it dies."""
        (child,) = (member for member in self.family()[1:] if member.net_connections("tcp"))
        return child

    def crash(self):
        """Kills the process that answers, and waits for its replacement."""
        server = self.server
        server.kill()
        eventually(lambda: not server.is_running(), what=f"{self.name} notices the crash")
        eventually(lambda: answers(self.port, "/healthz"), 120, f"{self.name} answers again")


class Deployment:
    """Use it in a `with` block. Embedded, or with `services` on PostgreSQL and Redis with a Celery worker.

    Its parts are `webs`, `worker`, `postgres` and `redis`; each can `kill`, `freeze`, `thaw`, `stop`, `start`
    and `restart`. `api` is a client with an operator key. `durable` makes both servers write to disk as in production.
    It starts from a copy of a migrated database, unless `blank`. With `direct`, the web processes' first start leaves
    out what `serve` checks and reads from the environment.
    """

    def __init__(self, *, services=False, webs=1, env=None, durable=False, blank=False, direct=False):
        self.services, self.durable, self.blank, self.direct = services, durable, blank, direct
        self.webs, self.worker, self.postgres, self.redis = [], None, None, None
        self._web_count, self._variables = webs, env or {}
        self._cleanup = contextlib.ExitStack()

    def __enter__(self):
        try:
            if self.blank:
                self._lay_out()
                self._install()
            else:
                kind = "postgres" if self.services else "home"
                self._lay_out(template(kind, Deployment(services=self.services)._become_template))
            self.key = (self.directory / "operator.key").read_text()
            self._start()
        except BaseException:
            self._cleanup.close()
            raise
        return self

    def __exit__(self, *error):
        self._cleanup.close()

    @property
    def url(self):
        return self.webs[0].url

    @property
    def logs(self):
        """All that the web processes and the worker have printed."""
        return "\n".join(f"--- {part.name}\n{part.log}" for part in (*self.webs, self.worker) if part)

    def run(self, *arguments, check=True, env=None, input=None):
        """Runs `routingplane ARGUMENTS` against this deployment."""
        command = [COMMAND, *map(str, arguments)]
        done = subprocess.run(
            command, env=self.env | (env or {}), cwd=self.directory, input=input, capture_output=True, text=True
        )
        assert not check or done.returncode == 0, f"routingplane {arguments[0]} failed:\n{done.stdout}{done.stderr}"
        return done

    def python(self, code):
        """Runs code with Django set up, and returns what it printed."""
        return self.run("shell", "--verbosity", 0, "--command", code).stdout.strip()

    def sql(self, statement, parameters=None):
        """With parameters, the statement marks their places with %s."""
        if self.postgres:
            return self.postgres.sql(statement, parameters)
        (database,) = self.home.glob("*.sqlite3")
        with contextlib.closing(sqlite3.connect(database, timeout=30)) as connection, connection:
            statement = statement.replace("%s", "?") if parameters else statement
            return connection.execute(statement, parameters or ()).fetchall()

    def create_key(self, role, project=None, name=None):
        reply = self.api.post(
            "/v1/keys", {"name": name or f"{role}-{secrets.token_hex(3)}", "role": role, "project": project}
        )
        return reply["key"]

    def create_user(self, *roles, name=None):
        """An admin user in these role groups, or a superuser where none is given."""
        login = Login(name or f"{'-'.join(roles) or 'admin'}-{secrets.token_hex(2)}", secrets.token_urlsafe(16))
        hashed = PBKDF2PasswordHasher().encode(login.password, "salt", iterations=1)
        ((user,),) = self.sql(CREATE_USER, (login.name, hashed, not roles))
        for role in roles:
            self.sql(JOIN_GROUP, (user, role))
        return login

    def client(self, key=None, *, web=None, timeout=60):
        """With no key it is anonymous. With `web` it talks to that one web process."""
        return Client([each.port for each in ([web] if web else self.webs)], key, timeout)

    def publish(self, policy):
        """Replaces the policy, and returns its version once every web process answers from it."""
        reply = self.api.put("/v1/policy", {"format": 1, **policy})
        assert reply.status == 200, reply
        clients = [self.client(self.key, web=web) for web in self.webs if web.running]
        eventually(
            lambda: all(client.route(dry_run=True)["policy_version"] >= reply["version"] for client in clients),
            what="every web process has the new policy",
        )
        return reply["version"]

    def _lay_out(self, original=None):
        self.directory = self._cleanup.enter_context(scratch_directory())
        if original:
            shutil.copytree(original, self.directory, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.log"))
            self.directory.chmod(0o711)
        self.home = self.directory / "home"
        self.env = clean_environment(ROUTINGPLANE_HOME=str(self.home), LOCAL_API_KEY=PROVIDER_KEY)
        # No test's server has a use for the public certificate authorities, and they are slow to load.
        self.env["SSL_CERT_FILE"] = os.devnull
        if self.services:
            self.postgres = self._cleanup.enter_context(Postgres(self.directory, durable=self.durable))
            self.redis = self._cleanup.enter_context(Redis(self.directory, persistent=self.durable))
            self.env |= {"DATABASE_URL": self.postgres.url, "REDIS_URL": self.redis.url, "SECRET_KEY": SECRET_KEY}
        self.env |= self._variables

    def _start(self):
        self.webs = [Web(f"web-{number + 1}", self.directory, self.env) for number in range(self._web_count)]
        if self.services:
            self.worker = Process("worker", [COMMAND, "worker"], self.directory, env=self.env, ready=self._consuming)
        parts = [part for part in (*self.webs, self.worker) if part]
        for part in parts:
            self._cleanup.callback(part.kill)
            if self.direct and part in self.webs:
                part.start_directly(self.home)
            else:
                part.start(wait=False)
        for part in parts:
            part.wait_until_ready()
        self.api = self.client(self.key)

    def _consuming(self):
        """A Celery worker that is up waits in BRPOP on its queue."""
        return any(client["cmd"] == "brpop" for client in self.redis.client.client_list())

    def _install(self):
        key = self.run("key", "create", "tests", "--role", "operator").stdout.strip()
        (self.directory / "operator.key").write_text(key)

    def _become_template(self, destination):
        with self._cleanup:
            self._lay_out()
            self._install()
            if self.postgres:
                self.postgres.stop()
            shutil.copytree(self.directory, destination, dirs_exist_ok=True)
