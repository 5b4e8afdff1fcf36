from tests.billing.world import world  # noqa: F401 - a fixture
