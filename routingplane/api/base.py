"""What every endpoint shares: keys and roles, msgspec in and out, and one shape of error."""

from collections.abc import Mapping
from functools import cache
from typing import Any, ClassVar, TypeVar

import msgspec
from django.core.exceptions import BadRequest, SuspiciousOperation
from django.http import HttpRequest, HttpResponse
from rest_framework import exceptions
from rest_framework.request import Request
from rest_framework.views import APIView

from routingplane.access.keys import Caller, authenticate
from routingplane.core import database
from routingplane.core.errors import Invalid, NotFound, Refusal, invalid_from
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
    # An outage is logged once, where it is noticed. Django would log an error for each of its 503s.
    response._has_been_logged = True  # type: ignore[attr-defined]
    return response


@cache
def _decoder(shape: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape)


def body_of(request: Request, shape: type[T]) -> T:
    """No body at all stands for `{}`."""
    try:
        return _decoder(shape).decode(request._request.body or b"{}")  # type: ignore[arg-type]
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


class Endpoint(APIView):
    # The roles, besides operator, that may GET and that may do the rest. A docstring here would show in OpenAPI.
    readers: ClassVar[tuple[str, ...]] = ()
    writers: ClassVar[tuple[str, ...]] = ()
    public = False
    http_method_names = ["get", "head", "post", "put", "delete"]
    caller: Caller

    def initial(self, request: Request, *args: Any, **ids: str) -> None:
        method = request._request.method or ""
        if self.public or method.lower() not in self.http_method_names or not hasattr(self, method.lower()):
            return
        self.caller = authenticate(request._request.META.get("HTTP_AUTHORIZATION"))
        self.caller.require(*(self.readers if method in ("GET", "HEAD") else self.writers))
        for name, value in ids.items():
            check_id(value, name)

    def handle_exception(self, exc: Exception) -> Any:
        if isinstance(exc, database.OUTAGE):
            exc = database.unavailable()
        elif isinstance(exc, exceptions.MethodNotAllowed):
            return answer(Refusal(str(exc.detail), code="method_not_allowed").body(), 405)
        elif isinstance(exc, SuspiciousOperation | BadRequest):
            exc = Invalid(str(exc))
        if isinstance(exc, Refusal):
            return refuse(exc)
        raise exc


class Stored(Endpoint):
    # It cannot answer without the database, and says so at once when that is away.
    def initial(self, request: Request, *args: Any, **ids: str) -> None:
        super().initial(request, *args, **ids)
        if database.is_down():
            raise database.unavailable()
        database.drop_stale_connection()


def not_found(request: HttpRequest, exception: Exception | None = None) -> HttpResponse:
    return refuse(NotFound("There is no such route. Routes have no trailing slash; /v1/docs lists them."))


def server_error(request: HttpRequest) -> HttpResponse:
    return answer(Refusal("Something went wrong on the server.", code="server_error").body(), 500)
