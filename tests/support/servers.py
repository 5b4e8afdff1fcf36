"""Throw-away PostgreSQL and Redis servers, each in a directory of the caller's."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support import programs
from tests.support.processes import Process, free_port

# PostgreSQL refuses to run as root.
DATABASE_OWNER = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}


@contextlib.contextmanager
def scratch_directory():
    with tempfile.TemporaryDirectory(prefix="routingplane-", ignore_cleanup_errors=True) as name:
        os.chmod(name, 0o711)  # the database's owner must be able to pass through
        yield Path(name)


class Postgres(Process):
    """`durable` writes to disk as production does, for benchmarks. Without it a killed server still loses nothing."""

    stop_signal = signal.SIGINT  # SIGTERM waits for every client to leave

    def __init__(self, directory, *, durable=False):
        self.port, self.data, self.durable = free_port(), directory / "postgres", durable
        self.url = f"postgres://routingplane@127.0.0.1:{self.port}/postgres"
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "on" if durable else "off",
            "dynamic_shared_memory_type": "mmap",  # so that a killed server leaves nothing outside its directory
        }
        command = [programs.postgres_bin() / "postgres", "-D", self.data]
        command += [f"--{name}={value}" for name, value in settings.items()]
        super().__init__("postgres", command, directory, ready=self._answers, **DATABASE_OWNER)

    def start(self, wait=True):
        fresh = not self.data.exists()
        self.data.mkdir(mode=0o700, exist_ok=True)
        if DATABASE_OWNER:
            for path in (self.data, *self.data.rglob("*")):
                shutil.chown(path, DATABASE_OWNER["user"])
        if fresh:
            options = ["--username=routingplane", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
            if not self.durable:
                # A small directory is quick to copy. But it makes checkpoints sixteen times as frequent.
                options.append("--wal-segsize=1")
            initdb = [programs.postgres_bin() / "initdb", *options, self.data]
            subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, cwd=self.data, **DATABASE_OWNER)
        # A killed server's number may linger as a zombie, which PostgreSQL takes for a live rival.
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        return super().start(wait)

    def __exit__(self, *error):
        self.close()

    def close(self):
        """A clean stop where possible: it alone gives the kernel's shared memory back."""
        if self.running:
            self.thaw()
            self.stop()

    def sql(self, statement, parameters=None):
        with psycopg.connect(self.url, autocommit=True, connect_timeout=5) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else []

    def make_log_files(self, count=40):
        """A server that has run for a while uses its log files again. A new one stalls every commit to make each."""
        for _ in range(count):
            self.sql("SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()")
        self.sql("CHECKPOINT")

    @contextlib.contextmanager
    def balances_locked(self, project):
        """As a transaction that someone has left open in psql would."""
        with psycopg.connect(self.url) as connection:
            rows = connection.execute("SELECT 1 FROM billing_balance WHERE project = %s FOR UPDATE", [project])
            assert rows.rowcount, f"{project} has no balance yet"
            yield

    def _answers(self):
        with contextlib.suppress(psycopg.OperationalError):
            return self.sql("select 1")


class Redis(Process):
    """Keeps nothing over a restart, unless `persistent`, which is how deploy/compose.yaml runs it."""

    def __init__(self, directory, *, persistent=False):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.client = redis.Redis("127.0.0.1", self.port, socket_timeout=5, retry=Retry(NoBackoff(), 1), protocol=2)
        command = [programs.redis_server(), "--bind", "127.0.0.1", "--port", self.port, "--save", ""]
        command += ["--appendonly", "yes" if persistent else "no"]
        super().__init__("redis", command, directory, ready=self._answers)

    def fill(self):
        """From now on it refuses every command that would take memory."""
        self.client.config_set("maxmemory", 1)

    def make_room(self):
        self.client.config_set("maxmemory", 0)

    def empty(self):
        self.client.flushall()

    def _answers(self):
        with contextlib.suppress(redis.RedisError):
            return self.client.ping()
