"""For load balancers and benchmarks."""

from typing import Literal

import msgspec
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from routingplane import __version__
from routingplane.api.base import AsyncEndpoint, Public, answer
from routingplane.api.schema import documented
from routingplane.core import readiness
from routingplane.core.errors import Unavailable
from rules import snapshot


class Alive(msgspec.Struct):
    """`version` is the release that this process runs."""

    status: Literal["ok"]
    version: str


class Ready(msgspec.Struct):
    """`database` and `redis` say whether each takes writes. With only one of them, the process is `degraded`."""

    status: Literal["ok", "degraded"]
    policy_version: int
    database: bool
    redis: bool | None


class Health(Public, AsyncEndpoint):
    @documented("Is the process alive?", "probes", {200: Alive}, public=True)
    async def get(self, request: Request) -> HttpResponse:
        return answer(Alive("ok", __version__))


class Readiness(Public, AsyncEndpoint):
    @documented("Can the process decide?", "probes", {200: Ready}, errors=[503], public=True)
    async def get(self, request: Request) -> HttpResponse:
        version = snapshot.live.get().version
        database, redis = await readiness.can_write()
        if not (database or redis):
            stores = "The database cannot be written" if redis is None else "The database and Redis cannot be written"
            raise Unavailable(f"{stores}, so no decision can be recorded.", retry_after=1)
        return answer(Ready("ok" if database and redis is not False else "degraded", version, database, redis))


@extend_schema(exclude=True)
class Ping(APIView):
    """An empty DRF view: the yardstick for what routing adds on this server."""

    def get(self, request: Request) -> Response:
        return Response({})

    post = get
