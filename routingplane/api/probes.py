"""For load balancers and benchmarks."""

from typing import Literal

import msgspec
from django.conf import settings
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from routingplane.api.base import AsyncEndpoint, Public, answer
from routingplane.api.schema import documented
from routingplane.core import database, redis
from rules import snapshot


class Alive(msgspec.Struct):
    status: Literal["ok"] = "ok"


class Ready(msgspec.Struct):
    """A process that has a policy is ready, since it can route from memory: an outage only makes it `degraded`."""

    status: Literal["ok", "degraded"]
    policy_version: int
    database: bool
    redis: bool | None


class Health(Public, AsyncEndpoint):
    @documented("Is the process alive?", "probes", {200: Alive}, public=True)
    async def get(self, request: Request) -> HttpResponse:
        return answer(Alive())


class Readiness(Public):
    @documented("Can the process decide?", "probes", {200: Ready}, errors=[503], public=True)
    def get(self, request: Request) -> HttpResponse:
        version, has_redis = snapshot.live.get().version, _ping() if settings.REDIS_URL else None
        whole = not database.is_down() and has_redis is not False
        return answer(Ready("ok" if whole else "degraded", version, not database.is_down(), has_redis))


def _ping() -> bool:
    try:
        return bool(redis.call("PING"))
    except redis.Away:
        return False


@extend_schema(exclude=True)
class Ping(APIView):
    """An empty DRF view: the yardstick for what routing adds on this server."""

    def get(self, request: Request) -> Response:
        return Response({})

    post = get
