"""The commands, settings, tasks, tables and Python names of the last release are all still there."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.deployment import clean_environment
from tests.upgrade.release import missing, released_environment, released_source

EVERY_SETTING = {
    "ALLOWED_HOSTS": "a.example,b.example",
    "CSRF_TRUSTED_ORIGINS": "https://a.example",
    "DATABASE_URL": "postgres://nobody@127.0.0.1:1/unused",
    "DEBUG": "true",
    "LOG_FORMAT": "text",
    "LOG_LEVEL": "INFO",
    "REDIS_URL": "redis://127.0.0.1:1/3",
    "ROUTINGPLANE_DRAIN_SECONDS": "7",
    "ROUTINGPLANE_GATEWAY_ANSWER_SECONDS": "11",
    "ROUTINGPLANE_GATEWAY_HOLD_TOKENS": "13",
    "ROUTINGPLANE_GATEWAY_SILENCE_SECONDS": "17",
    "ROUTINGPLANE_HTTPS": "true",
    "ROUTINGPLANE_RETENTION_DAYS": "19",
    "SECRET_KEY": "new",
    "SECRET_KEY_FALLBACKS": "old,older",
}


def describe(home, **variables):
    command = [sys.executable, "-P", Path(__file__).with_name("describe.py")]
    environment = clean_environment(ROUTINGPLANE_HOME=str(home), **variables)
    return json.loads(subprocess.check_output(command, env=environment, cwd=home))


@pytest.mark.parametrize("variables", [{}, EVERY_SETTING], ids=["defaults", "every setting"])
def test_nothing_that_was_released_is_gone_or_changed(tmp_path, variables):
    old, new = describe(tmp_path, **variables, **released_environment()), describe(tmp_path, **variables)
    assert old.pop("source") != new.pop("source")
    assert "rules.runtime.tasks.reload_everything" in old["tasks"]
    # It takes `metadata.NAME` too, so it has no fixed list. test_data.py tries the old values.
    del old["commands"]["ledger"]["statement"]["--by"]["choices"]
    assert list(missing(old, new)) == []


def test_every_setting_in_the_released_docs_is_tried():
    docs = "".join(path.read_text() for path in (released_source() / "docs").glob("*.md"))
    assert set(re.findall(r"\bROUTINGPLANE_[A-Z_]+", docs)) <= {*EVERY_SETTING, "ROUTINGPLANE_HOME"}


def test_released_migrations_are_unedited():
    released, checkout = released_source(), Path(__file__).parents[2]
    now = {
        path.read_bytes()
        for name in ("routingplane", "rules", "trials", "billing")
        for path in (checkout / name).rglob("migrations/0*.py")
    }
    migrations = list(released.rglob("migrations/0*.py"))
    assert len(migrations) > 10
    assert [str(path.relative_to(released)) for path in migrations if path.read_bytes() not in now] == []


def test_the_comparison_notices_a_loss_and_allows_an_addition():
    assert len(list(missing({"a": 1, "b": [{"c": 2}], "d": [1]}, {"b": [{"c": 3}], "d": [1, 2]}))) == 3
    assert list(missing({"a": [{"b": 1}]}, {"a": [{"b": 1, "c": 2}], "d": 3})) == []
