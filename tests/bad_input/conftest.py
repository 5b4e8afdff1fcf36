import pytest

from tests.routingplane.gateway.providers import Provider


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def policy(provider):
    price = {"input": 1, "output": 2}
    return {
        "providers": [{"id": "local", "base_url": provider.url}],
        "items": [
            {"id": "cheap", "provider": "local", "tier": "lite", "capabilities": ["tools"], "price": price},
            {"id": "strong", "provider": "local", "tier": "craft", "capabilities": ["tools", "vision"], "price": price},
        ],
        "rules": [
            {"id": "sql", "priority": 1, "condition": {"promptRegex": "sql"}, "target": {"model": "strong"}},
            {"id": "rest", "target": {"tier": "auto", "fallbacks": ["strong"]}},
        ],
    }
