"""What every endpoint shares: keys and roles, msgspec in and out, and one shape of error."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, TypeVar, cast

import msgspec
from django.core.exceptions import BadRequest, SuspiciousOperation
from django.http import HttpRequest, HttpResponse
from rest_framework import exceptions
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.request import Request
from rest_framework.views import APIView

from routingplane.access.caller import Caller
from routingplane.access.drf import HasRole, KeyAuthentication, KeyThrottle
from routingplane.core import database, threads
from routingplane.core.errors import Invalid, NotFound, Refusal, invalid_from
from routingplane.gateway.protocols import error_body
from rules.engine.vocabulary import MAX_ID

T = TypeVar("T")
_encode = msgspec.json.Encoder().encode


def answer(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> HttpResponse:
    return HttpResponse(_encode(body), "application/json", status, headers=headers)


def refuse(refusal: Refusal) -> HttpResponse:
    response = answer(refusal.body(), refusal.status)
    if refusal.retry_after is not None:
        response["Retry-After"] = refusal.retry_after
    if refusal.status == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


@cache
def _decoder(shape: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)


def body_of(request: Request, shape: type[T]) -> T:
    """No body at all stands for `{}`."""
    try:
        return _decoder(shape).decode(request.body or b"{}")  # type: ignore[arg-type]
    except msgspec.ValidationError as error:
        raise invalid_from(error) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        cause = error if isinstance(error, msgspec.DecodeError) else "it is not UTF-8, or nested too deep"
        raise Invalid(f"The body is not valid JSON: {cause}.", code="invalid_json") from None


def query_of(request: Request, shape: type[T]) -> T:
    try:
        return msgspec.convert(request.query_params.dict(), shape, strict=False)
    except msgspec.ValidationError as error:
        raise invalid_from(error) from None


def check_id(value: str, param: str) -> str:
    if len(value) > MAX_ID:
        raise Invalid(f"`{param}` is longer than the limit of {MAX_ID} characters.", param)
    if "\0" in value:
        raise Invalid(f"`{param}` may not contain a NUL character.", param)
    return value


def exception_handler(error: Exception, context: dict[str, Any]) -> HttpResponse | None:
    """DRF's hook. It gives every refusal the one shape of error."""
    if isinstance(error, database.OUTAGE):
        return refuse(database.refusal_for(error))
    if isinstance(error, exceptions.APIException):
        return answer(Refusal(str(error.detail), code=error.default_code).body(), error.status_code)
    if isinstance(error, SuspiciousOperation | BadRequest):
        return refuse(Invalid(str(error)))
    return refuse(error) if isinstance(error, Refusal) else None


class AlwaysJson(BaseContentNegotiation):
    def select_renderer(self, request: Request, renderers: Any, format_suffix: str | None = None) -> tuple[Any, str]:
        return renderers[0], renderers[0].media_type


class Endpoint(APIView):
    # The roles, besides operator, that may GET and that may do the rest. A docstring here would show in OpenAPI.
    readers: ClassVar[tuple[str, ...]] = ()
    writers: ClassVar[tuple[str, ...]] = ()
    authentication_classes: Sequence[Any] = (KeyAuthentication,)
    permission_classes: Sequence[Any] = (HasRole,)
    throttle_classes: Sequence[Any] = (KeyThrottle,)
    content_negotiation_class = AlwaysJson
    http_method_names = ["get", "head", "post", "put", "patch", "delete"]

    @property
    def caller(self) -> Caller:
        return cast(Caller, self.request.auth)

    def get_exception_handler(self) -> Any:
        return exception_handler

    def initial(self, request: Request, *args: Any, **ids: str) -> None:
        method = (request.method or "").lower()
        if method not in self.http_method_names or not hasattr(self, method):
            raise exceptions.MethodNotAllowed(request.method or "")
        super().initial(request, *args, **ids)
        for name, value in ids.items():
            check_id(value, name)


class Stored(Endpoint):
    # It cannot answer without the database, and says so at once when that is away.
    def initial(self, request: Request, *args: Any, **ids: str) -> None:
        super().initial(request, *args, **ids)
        if database.is_down():
            raise database.unavailable()
        database.drop_stale_connection()


class AsyncEndpoint(Endpoint):
    # Its handlers are coroutines, which the server awaits on its event loop. DRF has no asynchronous dispatch.
    # To Django's own handlers, such as the test client's, it is an ordinary view.
    view_is_async = False

    def dispatch(self, request: HttpRequest, *args: Any, **ids: str) -> HttpResponse:
        return threads.run_inline(self.dispatch_async(request, **ids))

    async def dispatch_async(self, plain: HttpRequest, **ids: str) -> HttpResponse:
        self.request = request = self.initialize_request(plain, **ids)
        self.headers = {}
        try:
            self.initial(request, **ids)
            if self.throttle_classes and self.caller.rpm is not None:
                await threads.run(super().check_throttles, request)
            return await getattr(self, (plain.method or "").lower())(request, **ids)
        except Exception as error:
            response = self.handle_exception(error)
        if response.status_code == 405:
            response["Allow"] = ", ".join(self.allowed_methods)
        return response

    def check_throttles(self, request: Request) -> None:
        """A throttle may wait for Redis, so `dispatch_async` checks them, off the event loop."""


class Public(Endpoint):
    authentication_classes = permission_classes = throttle_classes = ()


def speaks_anthropic(request: HttpRequest) -> bool:
    return "anthropic-version" in request.headers


def in_callers_envelope(request: HttpRequest, refused: HttpResponse) -> HttpResponse:
    if speaks_anthropic(request):
        error = msgspec.json.decode(refused.content)["error"]
        refused.content = error_body("messages", refused.status_code, error["code"], error["message"], error["param"])
    return refused


def not_found(request: HttpRequest, exception: Exception | None = None) -> HttpResponse:
    missing = NotFound("There is no such route. Routes have no trailing slash; /v1/docs lists them.")
    return in_callers_envelope(request, refuse(missing))


def server_error(request: HttpRequest) -> HttpResponse:
    return answer(Refusal("Something went wrong on the server.", code="server_error").body(), 500)
