import csv
import json
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command

from routingplane.audit import listing
from tests.routingplane.audit.traffic import ITEMS, NOON, ask, catch_up, settle

FORMULA = '=HYPERLINK("x")'


@pytest.fixture
def records(set_policy):
    set_policy(items=ITEMS)
    made = [settle(ask(user_id=FORMULA, metadata={"café": "a,\nb"}), 1), ask(NOON + timedelta(1), model="c")]
    catch_up()
    return made


def test_csv_has_exact_amounts_and_no_formulas(records, tmp_path):
    call_command("audit", "export", "--output", tmp_path / "all.csv")
    assert (tmp_path / "all.csv").read_bytes().startswith(b"\xef\xbb\xbfid,")
    with open(tmp_path / "all.csv", encoding="utf-8-sig", newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["user_id"], first["cost_usd"], second["cost_usd"]) == (f"'{FORMULA}", "0.00000025", "")
    assert (first["created_at"], json.loads(first["metadata"])) == ("2026-03-10 12:00:00.000", {"café": "a,\nb"})


def test_json_lines_keep_text_as_it_was(records, capfd):
    call_command("audit", "export", "--format", "jsonl", "--model", "c", "--since", "2026-03-11")
    call_command("audit", "export", "--format", "jsonl", "--user", FORMULA)
    second, first = map(json.loads, capfd.readouterr().out.splitlines())
    assert (first["user_id"], first["cost_usd"], first["outside"]) == (FORMULA, "0.00000025", [])
    assert (second["id"], second["user_id"], second["why"]) == (records[1].id, None, "c was asked for by name")


def test_the_admin_streams_every_match_across_batches_and_equal_times(records, staff, monkeypatch):
    monkeypatch.setattr(listing, "_BATCH", 2)
    ids = [ask(user_id="ann").id for _ in range(5)]
    reply = staff("analyst").get("/admin/audit/result/", {"user_id": "ann", "export": "jsonl"})
    assert [json.loads(line)["id"] for line in b"".join(reply.streaming_content).splitlines()] == sorted(ids)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--since", "yesterday"], "--since: Enter a valid date"),
        (["--since", "0001-01-01T00:00+05:00"], "--since: Enter a valid date"),
        (["--since", "2026-02-02", "--until", "2026-02-01"], "--until: This has to be later"),
        (["--policy-version", "x"], "--policy-version: Enter a whole number"),
        (["--output", "no-such-folder/all.csv"], "Cannot write no-such-folder/all.csv"),
    ],
)
def test_bad_arguments_are_named(db, arguments, message):
    with pytest.raises(CommandError, match=message):
        call_command("audit", "export", *arguments)
