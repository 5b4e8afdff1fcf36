from tests.billing.books import world  # noqa: F401 - a fixture
