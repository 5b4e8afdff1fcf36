"""Directories that are slow to make, such as a migrated database. Each is made once, and copied from then on."""

import fcntl
import functools
import hashlib
import shutil
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
CACHE = CHECKOUT / ".tests_cache"
PACKAGES = ("routingplane", "rules", "trials", "billing")
# Beside the migrations, these decide what a new database holds.
SOURCES = ("uv.lock", "routingplane/settings.py", "routingplane/management/install.py", "routingplane/access/roles.py")


@functools.cache
def _fingerprint():
    migrations = sorted(path for package in PACKAGES for path in (CHECKOUT / package).rglob("migrations/*.py"))
    sources = [*migrations, *(CHECKOUT / name for name in SOURCES)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def template(name, make):
    """The directory that `make(directory)` has filled. Parallel workers and later runs share it."""
    CACHE.mkdir(exist_ok=True)
    finished = CACHE / f"{name}-{_fingerprint()}"
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            for outdated in CACHE.glob(f"{name}-*"):
                shutil.rmtree(outdated)
            (unfinished := CACHE / f"{name}-unfinished").mkdir()
            make(unfinished)
            unfinished.rename(finished)
    return finished
