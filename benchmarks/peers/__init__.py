"""LiteLLM's proxy and Portkey's gateway: installed under .tools/, apart from the project, and held to loopback."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.client import answers
from tests.support.deployment import clean_environment
from tests.support.processes import Process, free_port

LITELLM_VERSION = "1.108.22"
HERE = Path(__file__).parent
INSTALLED = HERE.parents[1] / ".tools" / "peers"
# Without the first, LiteLLM downloads its price list at every start.
LITELLM_ENVIRONMENT = clean_environment(
    LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION", LITELLM_LOG="ERROR"
)


def litellm_python() -> Path:
    home = INSTALLED / "litellm"
    python = home / "bin" / "python"
    if not any(home.glob(f"lib/*/site-packages/litellm-{LITELLM_VERSION}.dist-info")):
        uv, package = os.environ.get("UV", "uv"), f"litellm[proxy]=={LITELLM_VERSION}"
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, home], check=True)
        subprocess.run([uv, "pip", "install", "--quiet", "--no-config", "--python", python, package], check=True)
    return python


def portkey_script() -> Path:
    home = INSTALLED / "portkey"
    script = home / "node_modules/@portkey-ai/gateway/build/start-server.js"
    if not shutil.which("npm"):
        raise SystemExit("Portkey's gateway needs Node.js and npm.")
    home.mkdir(parents=True, exist_ok=True)
    shutil.copy(HERE / "package.json", home)
    subprocess.run(["npm", "install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=home, check=True)
    return script


class Peer(Process):
    port: int
    headers: dict[str, str]

    def start(self, wait: bool = True) -> "Peer":
        super().start(wait)
        sockets = (each for member in self.family() for each in member.net_connections())
        if addresses := {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} - {"127.0.0.1"}:
            raise SystemExit(f"{self.name} listens beyond loopback, on {addresses}.")
        return self


class LiteLLM(Peer):
    """One worker with a master key and no database, which is its fastest set-up that checks a key."""

    def __init__(self, directory: Path, provider_url: str) -> None:
        self.port, key = free_port(), f"sk-{secrets.token_hex(16)}"
        self.headers = {"Authorization": f"Bearer {key}"}
        upstream = {"model": "openai/gpt-4o-mini", "api_base": provider_url, "api_key": "unused"}
        claude = upstream | {"model": "anthropic/claude-sonnet-4-5", "api_base": provider_url.removesuffix("/v1")}
        models = {"auto": upstream, "by-chat": upstream, "by-messages": claude}
        config = {
            "model_list": [{"model_name": name, "litellm_params": params} for name, params in models.items()],
            # Otherwise it would turn Messages into Responses, and not into chat.
            "litellm_settings": {"use_chat_completions_url_for_anthropic_messages": True},
            "general_settings": {"master_key": key},
        }
        (directory / "litellm.yaml").write_text(json.dumps(config))
        command = [litellm_python().with_name("litellm"), "--config", "litellm.yaml", "--host", "127.0.0.1"]
        command += ["--port", self.port, "--num_workers", 1, "--telemetry", "False"]
        super().__init__(
            "litellm",
            command,
            directory,
            env=LITELLM_ENVIRONMENT,
            ready=lambda: answers(self.port, "/health/liveliness"),
        )


class Portkey(Peer):
    """It keeps no state: no keys of its own, audit or ledger."""

    def __init__(self, directory: Path, provider_url: str) -> None:
        self.port = free_port()
        self.headers = {
            "Authorization": "Bearer unused",
            "x-portkey-provider": "openai",
            "x-portkey-custom-host": provider_url,
        }
        command = ["node", "--require", HERE / "loopback.cjs", portkey_script(), f"--port={self.port}", "--headless"]
        env = clean_environment(NODE_ENV="production")
        super().__init__("portkey", command, directory, env=env, ready=lambda: answers(self.port, "/"))
