import json

import pytest

from rules.files.tabular import TableError
from rules.learning import examples
from rules.learning.examples import Example, read_examples, read_prompts

REST = "".join(f"Question {number};0;1\n" for number in range(10))


def read(first_row, weak="weak"):
    return read_examples(f"prompt;weak;strong\n{first_row}\n{REST}".encode(), "runs.csv", weak, "Strong")


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("True", 1),
        ("FALSE", 0),
        (" yes ", 1),
        ("0", 0),
        ("7.5", 7.5),
        ("0,125", 0.125),
        ("80 %", 0.8),
        ("1,200.5", 1200.5),
        ("\u22121", -1),
        ("１", 1),
        ("1E-2", 0.01),
    ],
)
def test_an_outcome_is_read_as_people_write_it(written, value):
    assert read(f"Hello;{written};1")[0] == Example("Hello", value, 1)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("Hello;;1", "the outcome 'weak' is empty"),
        ("Hello;nan;1", "must be true, false or a number"),
        ("Hello;1e999;1", "beyond the limit"),
        ("Hello;1,250;1", "Write 1.250 or 1250"),
        (" ;0;1", "the prompt is empty"),
        ("Total;6;12", "summary row"),
    ],
)
def test_a_bad_row_is_refused_by_its_line(row, message):
    with pytest.raises(TableError, match=f"runs.csv, line 2: .*{message}"):
        read(row)


def test_an_error_does_not_repeat_text_that_may_be_a_prompt():
    with pytest.raises(TableError) as refused:
        read("Hello;my secret;1")
    assert "secret" not in str(refused.value)


def test_json_lines_keep_booleans_and_scores():
    lines = [json.dumps({"prompt": f"Q{number}", "a": False, "b": 0.75}) for number in range(10)]
    assert read_examples("\n".join(lines).encode(), "runs.jsonl", "a", "b")[9] == Example("Q9", 0, 0.75)


def test_one_column_cannot_be_both_models():
    with pytest.raises(TableError, match="three different columns"):
        read("Hello;0;1", weak="strong")


def test_too_few_and_too_many_examples_are_refused(monkeypatch):
    with pytest.raises(TableError, match="at least 10 examples, and runs.csv has 1"):
        read_examples(b"prompt,a,b\nHello,0,1", "runs.csv", "a", "b")
    monkeypatch.setattr(examples, "MAX_EXAMPLES", 10)
    with pytest.raises(TableError, match="line 12: more than the limit of 10 examples"):
        read("Hello;0;1")


def test_scoring_needs_no_outcomes_and_keeps_a_row_whose_prompt_is_empty():
    assert read_prompts(b"id,prompt\n1,Hello\n2,\n3,Bye\n", "new.csv") == ["Hello", "", "Bye"]
