import io

import pytest
from django.core.management import CommandError, call_command

from routingplane.core.errors import Invalid, NotFound
from tests.rules.learning.samples import EASY, HARD, as_csv, examples

pytestmark = pytest.mark.one_database
ITEMS = [{"id": "mini", "provider": "acme"}, {"id": "opus", "provider": "acme"}]


def learn(*arguments):
    call_command("learn", *map(str, arguments), stdout=(output := io.StringIO()))
    return output.getvalue()


def rule(router):
    return {
        "id": "r",
        "target": {"learned": {"router": router, "weak": "mini", "strong": "opus", "strongShare": 0.5}},
    }


@pytest.fixture
def train(db, tmp_path):
    def run(**options):
        (file := tmp_path / "runs.csv").write_bytes(as_csv(examples(40, **options)))
        return learn("train", "support", file, "--weak", "small", "--strong", "large")

    return run


def test_training_reports_and_scoring_prints_a_number_for_each_row_in_order(train, tmp_path):
    output = train()
    assert "Trained support@1 on 40 examples" in output
    assert "Better than chance" in output
    (file := tmp_path / "new.csv").write_text(f"prompt\n{EASY}\n{HARD}\n{EASY}\n")
    easy, hard, again = map(float, learn("score", "support", file).splitlines())
    assert easy == again < hard
    assert [float(rank) >= 0.5 for rank in learn("score", "support@1", file, "--rank").split()] == [False, True, False]
    assert learn("list").startswith("support@1\t")


def test_a_rule_keeps_the_version_that_it_was_published_with(train, set_policy, api):
    train()
    set_policy(items=ITEMS, rules=[rule("support")])
    train(subjects=(EASY, HARD))
    assert api.get("/v1/policy").json()["rules"][0]["target"]["learned"]["router"] == "support@1"
    assert [api.route(prompt=prompt)["selected"]["item"] for prompt in (HARD, EASY)] == ["opus", "mini"]
    set_policy(items=ITEMS, rules=[rule("support")])
    assert api.route(prompt=HARD)["selected"]["item"] == "mini"


def test_an_unknown_router_is_named(db, set_policy):
    with pytest.raises(NotFound, match='called "support"'):
        learn("score", "support", "any.csv")
    with pytest.raises(Invalid, match=r'called "support@3" \(at rules\[0\]'):
        set_policy(items=ITEMS, rules=[rule("support@3")])


def test_a_file_that_cannot_be_used_is_an_error_with_the_cause(db, tmp_path):
    arguments = ("train", "support", tmp_path / "runs.csv", "--weak", "tiny", "--strong", "large")
    with pytest.raises(CommandError, match="cannot be read: No such file"):
        learn(*arguments)
    (tmp_path / "runs.csv").write_bytes(as_csv(examples(20)))
    with pytest.raises(CommandError, match="no column 'tiny'"):
        learn(*arguments)
