"""Every case, on one process with SQLite."""

import pytest

from tests.contract.runner import play, read_scenarios

SCENARIOS = read_scenarios()


@pytest.mark.parametrize("sentence", SCENARIOS)
def test_the_contract_holds(embedded, sentence):
    play(SCENARIOS[sentence], embedded)
