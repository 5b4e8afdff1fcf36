import csv
import json

import pytest

from routingplane.core.errors import Invalid
from rules.engine.document import to_plain
from rules.files.importers.refly import import_refly
from tests.rules.policies import SAMPLES

ITEMS = (SAMPLES / "provider_items.csv").read_bytes()
RULES = (SAMPLES / "routing_rules.csv").read_bytes()


def run(items=ITEMS, rules=RULES):
    return import_refly((items, "items"), (rules, "rules"))


def test_items_keep_their_ids_limits_and_credits_per_million():
    auto, sonnet, flash = run().document.items
    assert to_plain(auto.credits) == {"input": "90", "output": "450"}
    assert to_plain(sonnet) == {
        "id": "pi-sonnet",
        "provider": "pr-bedrock",
        "name": "Sonnet 4.5, économique",
        "model": "claude-sonnet-4-5",
        "context_window": 200000,
        "max_output": 64000,
        "capabilities": ["tools", "vision"],
        "order": 1,
        "credits": {"input": "300", "output": "1500"},
    }
    assert (flash.enabled, flash.context_window) == (False, None)


def test_rules_point_at_items():
    trial, split = run().document.rules
    assert (trial.scene, trial.priority, trial.target.model) == ("agent", 100, "pi-sonnet")
    assert trial.condition.in_auto_model_trial
    assert [(arm.model, arm.weight) for arm in split.target.weights] == [("pi-sonnet", 70), ("pi-flash", 30)]


def test_all_that_is_left_behind_is_listed_with_its_line():
    assert {
        "items, line 4: pi-flash: minCharge of credit_billing had no counterpart.",
        "items, line 5: pi-old is left out: it was deleted.",
        "items, line 6: pi-embed is left out: nothing is routed to the category embedding.",
        'rules, line 3: rule split: "gemini-1.5" is not an imported model.',
        "rules, line 4: rule gone is left out: none of its models was imported.",
        "rules, line 5: rule plan is left out: the condition plans has no counterpart.",
    } <= set(run().notes)


@pytest.mark.parametrize("nested", [False, True])
def test_a_json_export_gives_the_same_policy(nested):
    def exported(data):
        def value(cell):
            is_json = cell in ("true", "false") or cell.isdigit() or (nested and cell.startswith("{"))
            return json.loads(cell) if is_json else cell or None

        rows = csv.DictReader(data.decode().splitlines())
        return json.dumps([{name: value(cell) for name, cell in row.items()} for row in rows]).encode()

    assert run(exported(ITEMS), exported(RULES)).document == run().document


def test_the_spellings_of_postgresql_give_the_same_policy():
    assert run(ITEMS.replace(b",true,", b",t,").replace(b",false,", b",f,").replace(b",,", b",NULL,")) == run()


def test_a_users_own_item_stays_theirs_and_rules_prefer_the_shared_one():
    rows = [
        {"item_id": key, "provider_id": "p", "uid": uid, "config": {"modelId": "claude-sonnet-4-5"}}
        for key, uid in (("a-own", "u-1"), ("shared", None))
    ]
    policy = run(json.dumps(rows).encode()).document
    assert policy.items[1].only_for.users == ["u-1"]
    assert policy.rules[0].target.model == "shared"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'""gemini-flash"",', b"gemini-flash,", "items, line 4: In config: This is not valid JSON"),
        (b"llm,false", b"llm,maybe", 'items, line 4: enabled must be true or false, not "maybe".'),
        (b"pi-flash", b"pi-sonnet", 'items, line 4: The item_id "pi-sonnet" is used twice.'),
        (b":1.5,", b":-1,", "items, line 3: `inputCost` must be between"),
        (b"item_id", b"id", "items, line 1: there is no column 'item_id'"),
    ],
)
def test_a_value_that_cannot_be_read_stops_the_import(old, new, message):
    with pytest.raises(Invalid) as caught:
        run(ITEMS.replace(old, new))
    assert caught.value.message.startswith(message)


def test_rows_under_their_tables_name_give_the_same_policy():
    rows = list(csv.DictReader(ITEMS.decode().splitlines()))
    assert run(json.dumps({'select * from "provider_items"': rows}, indent=2).encode()).document == run().document


def test_a_users_copy_of_auto_does_not_stand_for_auto():
    auto = {"provider_id": "p", "config": {"modelId": "auto"}}
    copy = auto | {"item_id": "copy", "uid": "u-1", "global_item_id": "shared"}
    shared = auto | {"item_id": "shared", "credit_billing": {"unit": "1m_tokens", "inputCost": 7, "outputCost": 9}}
    assert run(json.dumps([copy, shared]).encode()).document.items[0].credits.input == "7"
