"""Every case, on two web processes and a worker, with PostgreSQL and Redis."""

import pytest

from tests.contract.runner import play, read_scenarios

SCENARIOS = read_scenarios()


@pytest.mark.parametrize("sentence", SCENARIOS)
def test_the_contract_holds(production, sentence):
    play(SCENARIOS[sentence], production)
