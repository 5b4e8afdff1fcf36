"""The tutorial, followed as a new user would: on the installed package, far from the checkout."""

import json
import os
import re
import sys
import zipfile
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest
import yaml

from routingplane import __version__
from tests.deploy import tools
from tests.docs.pages import CLIENTS, blocks, reader_environment, run
from tests.support.client import Client, answers
from tests.support.processes import Process, free_port
from tests.support.templates import CHECKOUT, PACKAGES
from tests.upgrade.release import missing

PASSWORD = "a password for the tutorial"
NEXT_BLOCK = "-- next block --"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    tools.run("uv", "build", "--wheel", "--out-dir", directory, CHECKOUT)
    return next(directory.glob("*.whl"))


@pytest.fixture
def git_url():
    if not (CHECKOUT / ".git").exists():
        tools.give_up("this copy is not a git repository")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Both sources are installed here in turn, so that Python compiles the dependencies only once."""
    directory = tmp_path_factory.mktemp("environment")
    tools.run("uv", "venv", "--python", sys.executable, directory, cwd=directory.parent)
    return directory


def steps(port):
    """Each block of commands, with the blocks after it that show what it prints."""
    found = []
    for block in blocks("tutorial.md"):
        if block.language == "sh":
            # Nobody is there to type the password.
            text = block.text.replace("createsuperuser", "createsuperuser --no-input")
            found.append((text.replace(":8000", f":{port}"), []))
        elif block.language in ("text", "json"):
            found[-1][1].append(block)
    return found


def follow(steps, home, environment):
    """In one shell, as in one terminal."""
    script = f"\necho '{NEXT_BLOCK}'\n".join(commands for commands, _ in steps)
    printed = run(["bash", "-euc", script], home, environment).split(NEXT_BLOCK)
    for (commands, shown), output in zip(steps, printed, strict=True):
        assert '"error":{"code"' not in output, commands
        for block in shown:
            if block.language == "json":
                assert list(missing(json.loads(block.text), json.loads(output))) == [], output
            else:
                assert block.text.strip() in output


def check_the_admin(url, every_page):
    """Templates and static files are found differently in an installed package."""
    browser = build_opener(HTTPCookieProcessor(), ProxyHandler({}))

    def get(path, form=None):
        with browser.open(url + path, form and urlencode(form).encode()) as response:
            return response.read()

    token = re.search(rb'name="csrfmiddlewaretoken" value="(\w+)"', get("/admin/login/"))[1]
    home = get("/admin/login/", {"username": "admin", "password": PASSWORD, "csrfmiddlewaretoken": token}).decode()
    assert __version__ in home
    pages = {path for path in re.findall(r'href="(/admin/[\w/-]*)"', home) if "logout" not in path}
    assert len(pages) > 10
    text = home + "".join(get(path).decode() for path in ("/v1/docs", *(pages if every_page else ())))
    assert all(map(get, set(re.findall(r'"(/static/[^"]+)"', text))))


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_the_installed_package_serves_the_tutorial(source, request, installed, tmp_path):
    port = free_port()
    (install, _), *rest = steps(port)
    # The first step is done with uv, which has the dependencies in its cache.
    assert install.startswith("python3 -m venv ~/routingplane-env\n")
    (tmp_path / "routingplane-env").symlink_to(installed)
    package = ("--reinstall-package", "routingplane", request.getfixturevalue(source))
    tools.run("uv", "pip", "install", "--python", installed, *package, cwd=tmp_path)
    path = f"{installed}/bin{os.pathsep}{os.environ['PATH']}"
    environment = reader_environment(tmp_path, PATH=path, DJANGO_SUPERUSER_PASSWORD=PASSWORD)
    assert run(["routingplane", "--version"], tmp_path, environment) == f"routingplane {__version__}\n"

    rest = [step for step in rest if "npm install" not in step[0] and (CLIENTS or "/claude " not in step[0])]
    (serving,) = (number for number, (commands, _) in enumerate(rest) if "routingplane serve" in commands)
    follow(rest[:serving], tmp_path, environment)
    directory, serve = tmp_path / "routingplane-tutorial", f"{rest[serving][0].strip()} --port {port}"
    if CLIENTS:
        (directory / "node_modules").symlink_to(CLIENTS / "node_modules")
    with Process("serve", ["bash", "-c", serve], directory, env=environment, ready=lambda: answers(port, "/readyz")):
        follow(rest[serving + 1 :], tmp_path, environment)
        assert Client([port]).get("/healthz").json == {"status": "ok", "version": __version__}
        check_the_admin(f"http://127.0.0.1:{port}", every_page=source == "wheel")

    # The last step's provider is checked, and never called.
    (real,) = (yaml.safe_load(block.text) for block in blocks("tutorial.md") if block.language == "yaml")
    (directory / "real.json").write_text(json.dumps(yaml.safe_load((directory / "policy.yaml").read_text()) | real))
    assert "valid" in run(["routingplane", "policy", "check", "real.json"], directory, environment)


def test_the_wheel_has_this_version_and_every_file_of_the_packages(wheel, git_url):
    assert wheel.name.startswith(f"routingplane-{__version__}-")
    tracked = tools.run("git", "ls-files", *PACKAGES, "templates", cwd=CHECKOUT).stdout.split()
    with zipfile.ZipFile(wheel) as archive:
        assert {re.sub("^templates/", "routingplane/templates/", name) for name in tracked} <= set(archive.namelist())
