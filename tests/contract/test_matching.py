import pytest

from tests.contract.matching import differences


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
        ({}, {"why": "!budget"}),
        ({"events": [{"error": 1}, {"error": 2}]}, {"events.-1.error": 1}),
        ({"status": "run"}, {"status": {"one_of": ["paused", "rejected"]}}),
    ],
)
def test_the_runner_notices_a_wrong_answer(got, wanted):
    assert list(differences(got, wanted))
