"""The last release, taken from the repository's history, to run beside this one."""

import io
import subprocess
import tarfile

from tests.deploy.tools import give_up
from tests.support.templates import CHECKOUT, PACKAGES, template

COMMIT = "b56c6f4"


def _extract(directory):
    archive = subprocess.run(
        ["git", "archive", COMMIT, *PACKAGES, "templates", "docs"], cwd=CHECKOUT, capture_output=True, check=False
    )
    if archive.returncode:
        give_up(f"this copy does not have commit {COMMIT} in its history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extraction_filter = lambda member, _: member
        files.extractall(directory)


def released_source():
    return template(f"release-{COMMIT}", _extract)


def released_environment():
    """With these variables, `routingplane` runs the last release."""
    return {"PYTHONPATH": str(released_source())}


def missing(old, new, place=""):
    """Yields whatever `old` has and `new` lacks or has changed. `new` may have more fields, but not more entries."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            if name in new:
                yield from missing(value, new[name], f"{place}/{name}")
            else:
                yield f"{place}/{name} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from missing(*pair, f"{place}/{index}")
    elif old != new:
        yield f"{place} was {old!r}, and is {new!r}"
