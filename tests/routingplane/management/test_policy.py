import io
import re
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from routingplane.core.errors import Invalid
from rules import publish, workflow
from tests.rules.policies import SAMPLES

pytestmark = pytest.mark.django_db
SAMPLE = SAMPLES / "policy.yaml"


def run(*arguments):
    call_command(*map(str, arguments), stdout=(out := io.StringIO()), stderr=io.StringIO())
    return out.getvalue()


@pytest.fixture
def edited(tmp_path):
    def write(old, new):
        (path := tmp_path / "edited.yaml").write_bytes(SAMPLE.read_bytes().replace(old, new))
        return path

    return write


@pytest.mark.parametrize("name", ["policy.yaml", "policy.json"])
def test_export_apply_export_gives_the_same_file(tmp_path, set_policy, name):
    run("policy", "apply", SAMPLE)
    run("policy", "export", "-o", first := tmp_path / name)
    assert run("policy", "apply", first) == "No changes. Version 2 is live.\n"
    set_policy()
    run("policy", "apply", first)
    assert run("policy", "export", "--format", first.suffix[1:]).encode() == first.read_bytes()


def test_a_broken_file_changes_nothing_and_names_its_line(edited):
    with pytest.raises(Invalid, match=r"edited.yaml, line 34: No item has"):
        run("policy", "apply", edited(b"model: flash", b"model: flush"))
    assert publish.newest().number == 1


def test_diff_replays_recent_requests_and_changes_nothing(api, edited):
    run("policy", "apply", SAMPLE)
    api.route(model="auto")
    changed = edited(b"[sonnet, flash]", b"[flash]")
    changes, impact = run("policy", "diff", changed, "--replay").split("\n\n", 1)
    assert changes == "~ fallbacks\n    priority: sonnet, flash → flash"
    assert re.search("sonnet.*flash", impact, re.I)
    with pytest.raises(SystemExit, match="2"):
        run("policy", "diff", changed, "--exit-code")
    assert publish.newest().number == 2


def test_check_prints_lint_and_fails_on_it_only_when_strict(edited):
    disabled = edited(b"enabled: true", b"enabled: false")
    assert "Rule trial-images: Flash is disabled." in run("policy", "check", disabled)
    with pytest.raises(CommandError):
        run("policy", "check", disabled, "--strict")


def test_under_review_apply_writes_only_the_draft():
    workflow.configure(enabled=True, second_person=False)
    assert "version 1 stays live" in run("policy", "apply", SAMPLE)
    assert "sonnet" in run("policy", "export", "--draft")
    assert "sonnet" not in run("policy", "export")


@pytest.mark.parametrize(
    ("source", "files", "model", "remark"),
    [
        ("refly", ["provider_items.csv", "routing_rules.csv"], "pi-sonnet", "is left out"),
        ("litellm", ["litellm.yaml"], "claude", "Not carried over: general_settings.master_key"),
    ],
)
def test_what_is_imported_can_be_applied(api, tmp_path, source, files, model, remark):
    run("import", source, *(SAMPLES / name for name in files), "-o", written := tmp_path / "imported.yaml")
    assert publish.newest().number == 1
    assert remark in written.read_text(encoding="utf-8")
    run("policy", "apply", written)
    assert api.route(model=model)["selected"]["model"] == "claude-sonnet-4-5"


def test_the_manuals_example_is_a_policy_with_no_findings(tmp_path):
    manual = (Path(__file__).parents[3] / "docs" / "policy.md").read_text(encoding="utf-8")
    (example := tmp_path / "example.yaml").write_text(re.search(r"```yaml\n(.*?)```", manual, re.S)[1])
    assert run("policy", "check", example) == "The policy is valid (models: 2, rules: 1, findings: 0).\n"


def test_under_review_apply_says_that_its_note_is_not_kept():
    workflow.configure(enabled=True, second_person=False)
    call_command("policy", "apply", str(SAMPLE), "--note", "Why", stdout=io.StringIO(), stderr=(said := io.StringIO()))
    assert "a draft keeps no note" in said.getvalue()
