"""Sends each request to one of three applications: the gateway, the API or the admin."""

from django.conf import settings

from routingplane.api.application import application as api
from routingplane.core import http
from routingplane.core.errors import Refusal
from routingplane.gateway import app as gateway
from routingplane.gateway import simulated
from routingplane.server import admin_app, lifespan

PROBES = ("/healthz", "/readyz", "/metrics")


class NoWebSockets(Refusal):
    """Codex tries a WebSocket first, and changes to plain HTTP at once if it gets this status."""

    status, code = 426, "upgrade_not_supported"


async def application(scope: http.Scope, receive: http.Receive, send: http.Send) -> None:
    if scope["type"] == "lifespan":
        await lifespan.run(receive, send)
        return
    path = scope["path"]
    try:
        if scope["method"] == "GET" and path.startswith("/v1/") and _asks_for_websocket(scope):
            await http.refuse_unread(receive, send, NoWebSockets("WebSockets are not supported. Use plain HTTP."))
        elif path in gateway.ROUTES:
            await gateway.application(scope, receive, send)
        elif path.startswith("/v1/") or path in PROBES:
            await api(scope, receive, send)
        elif settings.DEMO and path.startswith("/simulated/"):
            await simulated.application(scope, receive, send)
        else:
            await admin_app.application(scope, receive, send)
    finally:
        http.forget_body(scope)


def _asks_for_websocket(scope: http.Scope) -> bool:
    """Granian runs with WebSockets off, so a handshake arrives as an ordinary GET."""
    return (http.header(scope, b"upgrade") or b"").lower() == b"websocket"
