"""The package as a user gets it: in an environment of its own, far from the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.browser import sign_in
from tests.support.client import Client, answers
from tests.support.deployment import clean_environment
from tests.support.processes import Process, free_port

CHECKOUT = Path(__file__).parents[2]


def uv(directory, *arguments):
    program = shutil.which("uv", path=f"{CHECKOUT}/.tools/uv/bin{os.pathsep}{os.environ['PATH']}")
    subprocess.run([program, "--quiet", *arguments], cwd=directory, check=True)


def wheel(directory):
    uv(directory, "build", "--wheel", "--out-dir", directory, CHECKOUT)
    return next(directory.glob("*.whl"))


def git_url(directory):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this copy is not a git repository")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_demo_decides_and_serves_styled_admin_pages(source, tmp_path, page):
    uv(tmp_path, "venv", "--python", sys.executable, "own")
    uv(tmp_path, "pip", "install", "--python", "own/bin/python", source(tmp_path))
    port = free_port()
    command, url = [tmp_path / "own/bin/routingplane", "demo", "--port", port], f"http://127.0.0.1:{port}"

    with Process("demo", command, tmp_path, env=clean_environment(), ready=lambda: answers(port, "/readyz")) as demo:
        printed = dict(re.findall(r"^(User|Password|API key): +(\S+)", demo.log, re.MULTILINE))
        assert Client([port], printed["API key"]).route(model="auto")["status"] == "run"

        failed = []
        page.on("response", lambda response: response.status >= 400 and failed.append(response.url))
        sign_in(page, url, (printed["User"], printed["Password"]))
        links = page.eval_on_selector_all("#nav-sidebar a[href^='/admin/']", "links => links.map(link => link.href)")
        assert len(links) > 10
        # Templates and static files are found alike in both, so one of them need not open every page.
        links = [link for link in links if "logout" not in link][: None if source is wheel else 2]
        for link in dict.fromkeys([f"{url}/v1/docs", *links]):
            page.goto(link)
            assert page.evaluate("[...document.styleSheets].some(sheet => sheet.href && sheet.cssRules.length)"), link
        assert "Inter" in page.evaluate("getComputedStyle(document.body).fontFamily")
        assert not [address for address in failed if not address.endswith("/favicon.ico")]
