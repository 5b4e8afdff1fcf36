"""The recipes of clients.md and client.md, run as a reader would."""

import os
import re
import sys

import pytest
import yaml

from tests.docs.pages import CLIENTS, DOCS, blocks, prose, reader_environment, run
from tests.support.deployment import Deployment
from tests.support.templates import CHECKOUT

DEV_DEPENDENCIES = ("openai", "anthropic")
RECIPES = [block for block in blocks("clients.md") if block.section]
SIMULATED = "[Simulated answer]"


@pytest.fixture(scope="module")
def demo():
    """The demo's policy and provider. Its two weeks of traffic would only make the start slow."""
    with Deployment(env={"ROUTINGPLANE_DEMO": "true"}, direct=True) as site:
        policy = yaml.safe_load((CHECKOUT / "routingplane/demo/policy.yaml").read_text())
        for provider in policy["providers"]:
            provider["base_url"] = f"{site.url}/simulated/v1"
        site.publish(policy)
        yield site


def filled_in(text, demo):
    return text.replace("http://127.0.0.1:8000", demo.url).replace("rp-...", demo.key)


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
    assert SIMULATED in run(command_for(recipe, filled_in(recipe.text, demo), tmp_path), tmp_path, environment)


def test_the_examples_of_the_python_client_run(demo, tmp_path):
    environment = reader_environment(tmp_path, OPENAI_BASE_URL=f"{demo.url}/simulated/v1", OPENAI_API_KEY="unused")
    examples = [filled_in(block.text, demo) for block in blocks("client.md") if block.language == "python"]
    run([sys.executable, "-c", "\n".join(examples)], tmp_path, environment)
    assert demo.api.get("/v1/projects/shop/wallets/ann")["balance_credits"] == "1000"
    assert "ann" in [each["group"] for each in demo.api.get("/v1/spend?group_by=user")["data"]]
