"""Reading the manual's pages, and running what they tell a reader to run."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.support.deployment import clean_environment
from tests.support.processes import free_port
from tests.support.templates import CHECKOUT

DOCS = CHECKOUT / "docs"
# A directory with other people's clients: a virtual environment, with `node_modules` in it too. See contributing.md.
CLIENTS = Path(found).resolve() if (found := os.environ.get("ROUTINGPLANE_TEST_CLIENTS")) else None
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    section: str
    language: str
    text: str


def prose(path):
    return _FENCE.sub("", path.read_text())


def blocks(name):
    sections = re.split(r"^## (.*)$", (DOCS / name).read_text(), flags=re.MULTILINE)
    titles, texts = ["", *sections[1::2]], sections[::2]
    return [Block(title, *each) for title, text in zip(titles, texts, strict=True) for each in _FENCE.findall(text)]


def table_rows(name):
    lines = (line for line in prose(DOCS / name).splitlines() if line.startswith("|"))
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]


def reader_environment(home, **variables):
    """A client that calls its vendor by itself meets a proxy that is not there, so nothing leaves the machine."""
    nowhere = f"http://127.0.0.1:{free_port()}"
    proxies = {"https_proxy": nowhere, "http_proxy": nowhere, "no_proxy": "127.0.0.1,localhost"}
    proxies |= {name.upper(): value for name, value in proxies.items()}
    return clean_environment(HOME=str(home), CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1", **proxies, **variables)


def run(command, directory, environment):
    done = subprocess.run(
        command, cwd=directory, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
