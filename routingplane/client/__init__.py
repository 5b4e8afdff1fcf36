"""A client for services that call providers themselves: route, wait while paused, report usage."""

from routingplane.client.calls import Call, Client
from routingplane.client.errors import NotRunnable, RoutingplaneError, StillPaused
from routingplane.client.shapes import Attempt, Choice, Decision, Needs, RouteFields, Settlement

__all__ = [
    "Attempt",
    "Call",
    "Choice",
    "Client",
    "Decision",
    "Needs",
    "NotRunnable",
    "RouteFields",
    "RoutingplaneError",
    "Settlement",
    "StillPaused",
]
