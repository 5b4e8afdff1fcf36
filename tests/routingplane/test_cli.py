import subprocess
import sys

import pytest

from routingplane import cli
from routingplane.core.environment import number
from tests.support.deployment import COMMAND, clean_environment


def test_help_says_what_the_products_own_commands_do_and_leaves_out_djangos(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["routingplane", "--help"])
    cli.main()
    listed = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines() if line.startswith("  "))
    assert listed.keys() >= {"serve", "demo", "worker", "key", "policy", "learn", "createsuperuser"}
    assert "flush" not in listed


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("ROUTINGPLANE_DRAIN_SECONDS", "1.5", "must be a whole number"),
        ("ROUTINGPLANE_GATEWAY_ANSWER_SECONDS", "never", "must be a number"),
        ("ROUTINGPLANE_GATEWAY_GATHER_SECONDS", "40ms", "may be at most 0.25"),
    ],
)
def test_a_setting_that_is_no_fit_number_is_named(tmp_path, name, value, complaint):
    environment = clean_environment(ROUTINGPLANE_HOME=str(tmp_path), **{name: value})
    done = subprocess.run([COMMAND, "check"], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, f'Error: {name} {complaint}, not "{value}".\n')


def test_a_number_that_is_left_empty_has_its_default(monkeypatch):
    monkeypatch.setenv("ROUTINGPLANE_DRAIN_SECONDS", "")
    assert number("ROUTINGPLANE_DRAIN_SECONDS", int, 60) == 60
