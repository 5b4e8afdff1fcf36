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
    return os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")


def nginx():
    return shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


def missing_services():
    return [name for name, found in (("PostgreSQL", postgres_bin()), ("Redis", redis_server())) if not found]
