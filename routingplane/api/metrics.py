"""For Prometheus."""

import os

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from rest_framework.request import Request

from routingplane.api.base import Endpoint
from routingplane.audit import gauges, metrics
from routingplane.core.errors import Forbidden


@extend_schema(exclude=True)
class Metrics(Endpoint):
    readers = ("service", "analyst")

    def get(self, request: Request) -> HttpResponse:
        if self.caller.is_bound:
            raise Forbidden("The metrics cover every project and user, so they need a key that is not bound to one.")
        registry = CollectorRegistry()
        registry.register(gauges.State())
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(registry)
        else:
            registry.register(metrics.registry)
        return HttpResponse(generate_latest(registry), "text/plain; version=0.0.4; charset=utf-8")
