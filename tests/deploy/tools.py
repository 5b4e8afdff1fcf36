"""Outside programs that check or install the release."""

import os
import shutil
import subprocess

import pytest

from tests.support.templates import CHECKOUT

# Where the Makefile and .ci/run put what the machine lacks.
_PATH = os.pathsep.join([os.environ["PATH"], *(str(CHECKOUT / ".tools" / name / "bin") for name in ("uv", "helm"))])


def give_up(why):
    (pytest.fail if os.environ.get("ROUTINGPLANE_TEST_EVERYTHING") else pytest.skip)(why)


def run(program, *arguments, check=True, **options):
    found = shutil.which(program, path=_PATH) or give_up(f"not installed: {program}")
    done = subprocess.run([found, *map(str, arguments)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done
