"""Fixtures for code that keeps its state in Redis, or else in the process."""

import uuid

import pytest

from tests.support.servers import Redis


@pytest.fixture(scope="module")
def redis_server(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def in_redis(redis_server, settings):
    """This process uses a real, empty Redis."""
    redis_server.empty()
    settings.REDIS_URL = redis_server.url
    shared = {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": redis_server.url}
    settings.CACHES = settings.CACHES | {"shared": shared | {"OPTIONS": {"CONNECTION_POOL_KWARGS": {"protocol": 2}}}}
    return redis_server.client


@pytest.fixture(params=["process", pytest.param("redis", marks=pytest.mark.services)])
def either_store(request):
    if request.param == "redis":
        request.getfixturevalue("in_redis")


@pytest.fixture
def name():
    """A name that no earlier test has counted anything under."""
    return uuid.uuid4().hex[:12]
