"""The API as an ASGI application.

Django's own ASGI handler starts a thread, and so a database connection, for each request, and runs the admin's
middleware. This one resolves the path, checks the key before it reads a body, and calls the DRF view: on the event
loop if the view is asynchronous, and otherwise in a small fixed pool.
"""

from io import BytesIO
from typing import Any

from django.core.handlers.asgi import ASGIRequest
from django.core.handlers.exception import response_for_exception
from django.db import close_old_connections
from django.http import HttpResponse
from django.urls import Resolver404, ResolverMatch, get_resolver, set_urlconf

from routingplane.access import drf, keys
from routingplane.api.base import AsyncEndpoint, Endpoint, not_found
from routingplane.core import http, threads
from routingplane.core.errors import Refusal

URLCONF = "routingplane.api.urls"
BODY_LIMIT = 8 * http.MIB
POLICY_LIMIT = 16 * http.MIB
# Without a good key, a body is read only up to this size.
UNTRUSTED_LIMIT = 64 * 1024

_views = threads.Pool("view", 4)


async def application(scope: http.Scope, receive: http.Receive, send: http.Send) -> None:
    request = ASGIRequest(scope, body := BytesIO())
    try:
        match = get_resolver(URLCONF).resolve(request.path_info)
    except Resolver404:
        match = ResolverMatch(not_found, (), {})
    trusted = await _check_key(request, getattr(match.func, "view_class", object))
    unread = not trusted and not _is_small(request)
    if not unread:
        try:
            data = await http.read_body(scope, receive, POLICY_LIMIT if request.path == "/v1/policy" else BODY_LIMIT)
        except Refusal as refusal:
            await http.refuse_unread(receive, send, refusal)
            return
        except http.Gone:
            return
        body.write(data)
        body.seek(0)
        del data
    response = await _call(match, request)
    headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in response.items()]
    if unread:
        await send({"type": "http.response.start", "status": response.status_code, "headers": headers})
        await http.linger(receive, send, response.content)
    else:
        await http.respond(send, response.status_code, headers, response.content)


async def _check_key(request: ASGIRequest, view_class: type) -> bool:
    """Whether the view takes keys, and this one is good. `KeyAuthentication` answers with what was found here."""
    if not (issubclass(view_class, Endpoint) and view_class.authentication_classes):
        return False
    try:
        request.META[drf.CHECKED] = await keys.authenticate(drf.secret_of(request.META))
    except Refusal as refusal:
        request.META[drf.CHECKED] = refusal
        return False
    return True


def _is_small(request: ASGIRequest) -> bool:
    chunked = "HTTP_TRANSFER_ENCODING" in request.META
    return not chunked and int(request.META.get("CONTENT_LENGTH") or 0) <= UNTRUSTED_LIMIT


async def _call(match: ResolverMatch, request: ASGIRequest) -> HttpResponse:
    view_class: Any = getattr(match.func, "view_class", object)
    try:
        if not issubclass(view_class, AsyncEndpoint):
            return await _views.run(_call_in_thread, match, request)
        view: Any = view_class()
        view.setup(request, **match.kwargs)
        return await view.dispatch_async(request, **match.kwargs)
    except Exception as error:
        return await _views.run(_server_error, request, error)


def _call_in_thread(match: ResolverMatch, request: ASGIRequest) -> HttpResponse:
    set_urlconf(URLCONF)
    try:
        response: Any = match.func(request, **match.kwargs)
        return response.render() if hasattr(response, "render") else response
    finally:
        close_old_connections()


def _server_error(request: ASGIRequest, error: Exception) -> HttpResponse:
    set_urlconf(URLCONF)
    try:
        raise error
    except Exception:
        return response_for_exception(request, error)
