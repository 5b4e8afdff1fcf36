"""A client for the API: route, wait while paused and report usage; manage keys, budgets and wallets; read spend."""

from routingplane.client.calls import Call, Client
from routingplane.client.errors import NotRunnable, RoutingplaneError, StillPaused
from routingplane.client.management_shapes import Budget, Key, KeyWithSecret, Model, Project, Spend, Wallet
from routingplane.client.rollouts import Rollout
from routingplane.client.shapes import Attempt, Choice, Decision, Needs, RouteFields, Settlement

__all__ = [
    "Attempt",
    "Budget",
    "Call",
    "Choice",
    "Client",
    "Decision",
    "Key",
    "KeyWithSecret",
    "Model",
    "Needs",
    "NotRunnable",
    "Project",
    "Rollout",
    "RouteFields",
    "RoutingplaneError",
    "Settlement",
    "Spend",
    "StillPaused",
    "Wallet",
]
