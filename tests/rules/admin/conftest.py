import pytest

from tests.rules.admin.pages import ITEMS


@pytest.fixture
def operator(staff, set_policy):
    set_policy(items=ITEMS)
    return staff("operator")
