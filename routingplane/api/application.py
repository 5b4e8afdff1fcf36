"""The API as an ASGI app: Django's WSGI handler in the fixed pool, with none of the admin's middleware."""

import sys
from io import BytesIO
from typing import Any

from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest

from routingplane.core import http, threads
from routingplane.core.errors import TooLarge

BODY_LIMIT = 8 * http.MIB
POLICY_LIMIT = 16 * http.MIB
_HOT = ("/v1/route", "/v1/ping")
_BRIEF = http.MIB
_BARE = {b"content-type": "CONTENT_TYPE"}


class _Request(WSGIRequest):
    urlconf = "routingplane.api.urls"


class _Handler(WSGIHandler):
    request_class = _Request

    def load_middleware(self, is_async: bool = False) -> None:
        self._view_middleware: list[Any] = []
        self._template_response_middleware: list[Any] = []
        self._exception_middleware: list[Any] = []
        self._middleware_chain = convert_exception_to_response(self._get_response)  # type: ignore[attr-defined]


_handler = _Handler()


def _answer(scope: http.Scope, body: bytes) -> tuple[int, list[tuple[bytes, bytes]], bytes]:
    environ = {
        _BARE.get(name) or "HTTP_" + name.decode("latin-1").upper().replace("-", "_"): value.decode("latin-1")
        for name, value in scope["headers"]
    }
    environ |= {
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": scope["path"].encode().decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "CONTENT_LENGTH": str(len(body)),
        "SERVER_NAME": scope["server"][0],
        "SERVER_PORT": str(scope["server"][1]),
        "wsgi.url_scheme": scope["scheme"],
        "wsgi.input": BytesIO(body),
        "wsgi.errors": sys.stderr,
    }
    started: list[Any] = []
    response = _handler(environ, lambda *head: started.extend(head))  # type: ignore[arg-type]
    response.close()
    headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in started[1]]
    return response.status_code, headers, response.content  # type: ignore[attr-defined]


async def application(scope: http.Scope, receive: http.Receive, send: http.Send) -> None:
    try:
        body = await http.read_body(scope, receive, POLICY_LIMIT if scope["path"] == "/v1/policy" else BODY_LIMIT)
    except TooLarge as refusal:
        await http.refuse_unread(receive, send, refusal)
    except http.Gone:
        pass
    else:
        brief = len(body) < _BRIEF and (scope["path"] in _HOT or scope["path"].endswith("/usage"))
        await http.respond(send, *await (threads.run_batched if brief else threads.run)(_answer, scope, body))
