from pathlib import Path

import pytest

from tests.contract.runner import differences, play, read_scenarios

SCENARIOS = {
    f"{path.stem}: {sentence}": scenario
    for path in sorted(Path(__file__).with_name("cases").glob("*.yaml"))
    for sentence, scenario in read_scenarios(path).items()
}


@pytest.mark.parametrize("sentence", SCENARIOS)
def test_the_contract_holds(deployment, sentence):
    play(SCENARIOS[sentence], deployment)


@pytest.mark.parametrize(
    ("got", "wanted"),
    [
        ({"a": {"b": 1}}, {"a": {"b": 2}}),
        ({}, {"rule": None}),
        ({"selected": None}, {"selected": {"item": "x"}}),
        ({"params": {"effort": "low"}}, {"params": {}}),
        ({"fallbacks": ["x"]}, {"fallbacks": []}),
        ({"fallbacks": []}, {"fallbacks": ["x"]}),
        ({"routed": 1}, {"routed": True}),
        ({"why": "no rule"}, {"why": "~budget"}),
        ({"why": "over budget"}, {"why": "!budget"}),
        ({"data": [1, 2]}, {"data": "#1"}),
        ({"retry-after": "61"}, {"retry-after": "1..60"}),
        ({"key": "rp-secret"}, {"key": "(absent)"}),
    ],
)
def test_the_runner_notices_a_wrong_answer(got, wanted):
    assert list(differences(got, wanted))
