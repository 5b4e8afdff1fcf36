"""`python -m tests.support.with_postgres COMMAND...` runs it with DATABASE_URL set to a throw-away server."""

import os
import subprocess
import sys

from tests.support import programs
from tests.support.servers import Postgres, scratch_directory


def main():
    if not programs.postgres_bin():
        print("PostgreSQL is not installed, so the tests on it are skipped.")
        return 1 if os.environ.get("ROUTINGPLANE_TEST_EVERYTHING") else 0
    with scratch_directory() as directory, Postgres(directory) as postgres:
        return subprocess.run(sys.argv[1:], env=os.environ | {"DATABASE_URL": postgres.url}).returncode


if __name__ == "__main__":
    sys.exit(main())
