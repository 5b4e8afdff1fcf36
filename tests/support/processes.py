"""A server process on a loopback port that can be killed, frozen and started again."""

import atexit
import contextlib
import random
import signal
import socket
import subprocess
import time

import psutil

_reservations = []


def free_port():
    """A port that stays ours while its server is starting or down.

    It is below the range of outgoing connections, and other test processes pass over it, since we keep its UDP twin.
    """
    while True:
        address = ("127.0.0.1", random.SystemRandom().randrange(15000, 32000))
        twin = socket.socket(type=socket.SOCK_DGRAM)
        try:
            twin.bind(address)
            with socket.socket() as probe:
                probe.bind(address)
        except OSError:
            twin.close()
        else:
            _reservations.append(twin)
            return address[1]


def eventually(check, seconds=30, what=None):
    """Returns the first true value of `check()`, or fails when the time is up."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"not within {seconds} s: {what or check.__name__}")
        time.sleep(0.05)
    return value


class Process:
    """`ready` says whether it serves yet. Signals reach its children too, and nothing else."""

    stop_signal = signal.SIGTERM

    def __init__(self, name, command, directory, *, env=None, ready=lambda: True, **options):
        self.name, self.ready = name, ready
        self.command = [str(part) for part in command]
        self.log_path = directory / f"{name}.log"
        self.options = {"cwd": directory, "env": env, **options}
        self.popen = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *error):
        self.kill()

    @property
    def running(self):
        return self.popen is not None and self.popen.poll() is None

    @property
    def log(self):
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    def family(self):
        """The process and its descendants. PostgreSQL's leave the process group, so a group signal misses them."""
        if not self.running:
            return []
        leader = psutil.Process(self.popen.pid)
        return [leader, *leader.children(recursive=True)]

    def cpu_seconds(self):
        """What the family has used so far, with its children that have ended."""
        total = 0.0
        for member in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += sum(member.cpu_times()[:4])
        return total

    def start(self, wait=True):
        with self.log_path.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **self.options
            )
        atexit.register(self.kill)
        return self.wait_until_ready() if wait else self

    def wait_until_ready(self, seconds=120):
        deadline = time.monotonic() + seconds
        while not self.ready():
            if not self.running or time.monotonic() > deadline:
                raise AssertionError(f"{self.name} did not start:\n{self.log[-4000:]}")
            time.sleep(0.05)
        return self

    def freeze(self):
        # Twice, for a child forked between the listing and the signal.
        _send(self.family(), signal.SIGSTOP)
        _send(self.family(), signal.SIGSTOP)

    def thaw(self):
        _send(self.family(), signal.SIGCONT)

    def kill(self):
        """As a crash would: nothing is flushed or drained."""
        self.freeze()
        self._reap(self.family())

    def stop(self, seconds=60):
        """As a service manager would. Returns the exit status."""
        family = self.family()
        self.popen.send_signal(self.stop_signal)
        try:
            return self.popen.wait(seconds)
        finally:
            self._reap(family)

    def restart(self):
        if self.running:
            self.stop()
        return self.start()

    def _reap(self, family):
        _send(family, signal.SIGKILL)
        if self.popen:
            self.popen.wait()
        eventually(lambda: not any(map(_alive, family)), what=f"{self.name} is gone")
        atexit.unregister(self.kill)


def _send(family, number):
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
