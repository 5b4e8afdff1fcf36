import sys

from routingplane import cli


def test_help_says_what_the_products_own_commands_do_and_leaves_out_djangos(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["routingplane", "--help"])
    cli.main()
    listed = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines() if line.startswith("  "))
    assert listed.keys() >= {"serve", "demo", "worker", "key", "policy", "learn", "createsuperuser"}
    assert "flush" not in listed
