"""Where the outside programs that some tests need are installed, if they are."""

import os
import shutil
from pathlib import Path


def postgres_bin():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


def redis_server():
    return shutil.which("redis-server")


def chromium():
    """The build without a desktop comes first, since it starts in a fraction of the time."""
    names = ("chromium-headless-shell", "chromium", "chromium-browser")
    return os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, names)), None)


def nginx():
    return shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


def missing_services():
    return [name for name, found in (("PostgreSQL", postgres_bin()), ("Redis", redis_server())) if not found]
