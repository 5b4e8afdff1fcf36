"""The recipes of clients.md and client.md, run against `routingplane demo`."""

import os
import re
import sys
from types import SimpleNamespace

import pytest

from tests.docs.pages import CLIENTS, DOCS, blocks, prose, reader_environment, run
from tests.support.client import Client, answers
from tests.support.deployment import COMMAND, clean_environment
from tests.support.processes import Process, free_port

DEV_DEPENDENCIES = ("openai", "anthropic")
RECIPES = [block for block in blocks("clients.md") if block.section]
SIMULATED = "[Simulated answer]"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    port, directory = free_port(), tmp_path_factory.mktemp("demo")
    command = [COMMAND, "demo", "--port", port]
    with Process("demo", command, directory, env=clean_environment(), ready=lambda: answers(port, "/readyz")) as server:
        key = re.search(r"^API key: +(\S+)", server.log, re.MULTILINE)[1]
        yield SimpleNamespace(
            api=Client([port], key),
            url=f"http://127.0.0.1:{port}",
            key=key,
            fill_in=lambda text: text.replace(":8000", f":{port}").replace("rp-...", key),
        )


def command_for(recipe, text, home):
    match recipe.language:
        case "python":
            return [sys.executable if recipe.section in DEV_DEPENDENCIES else CLIENTS / "bin/python", "-c", text]
        case "js":
            (home / "node_modules").symlink_to(CLIENTS / "node_modules")
            return ["node", "--input-type=module", "--eval", text]
        case "toml":
            (home / ".codex").mkdir()
            (home / ".codex/config.toml").write_text(text)
            text = "git init --quiet\n" + re.search(r"`(codex exec .*?)`", prose(DOCS / "clients.md"))[1]
    assert all((CLIENTS / "node_modules/.bin" / agent).exists() for agent in ("claude", "codex"))
    return ["bash", "-euc", text]


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.section)
def test_a_client_gets_an_answer_through_the_gateway(recipe, demo, tmp_path):
    if not CLIENTS and recipe.section not in DEV_DEPENDENCIES:
        pytest.skip("set ROUTINGPLANE_TEST_CLIENTS, as docs/contributing.md says")
    environment = reader_environment(tmp_path, ROUTINGPLANE_KEY=demo.key)
    if CLIENTS:
        environment["PATH"] = f"{CLIENTS}/node_modules/.bin{os.pathsep}{environment['PATH']}"
    assert SIMULATED in run(command_for(recipe, demo.fill_in(recipe.text), tmp_path), tmp_path, environment)


def test_the_examples_of_the_python_client_run(demo, tmp_path):
    environment = reader_environment(tmp_path, OPENAI_BASE_URL=f"{demo.url}/simulated/v1", OPENAI_API_KEY="unused")
    examples = [demo.fill_in(block.text) for block in blocks("client.md") if block.language == "python"]
    run([sys.executable, "-c", "\n".join(examples)], tmp_path, environment)
    assert demo.api.get("/v1/projects/shop/wallets/ann")["balance_credits"] == "1000"
    assert "ann" in [each["group"] for each in demo.api.get("/v1/spend?group_by=user")["data"]]
