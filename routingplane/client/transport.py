"""JSON over HTTP, tried again where that is safe."""

import time
from collections.abc import Iterator
from http.client import HTTPException
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen

import msgspec

from routingplane.client.errors import RoutingplaneError
from routingplane.client.management_shapes import Page

T = TypeVar("T")
_PASSING = (None, 429, 502, 503, 504)
_LONGEST_PAUSE = 30


class _Error(msgspec.Struct):
    message: str
    code: str | None = None
    param: str | None = None


class _Envelope(msgspec.Struct):
    error: _Error


def path(*parts: str) -> str:
    return "".join(f"/{quote(part, safe='')}" for part in parts)


def with_query(address: str, **parameters: object) -> str:
    """A parameter that is None is left out."""
    query = urlencode({name: value for name, value in parameters.items() if value is not None})
    return f"{address}?{query}" if query else address


def _plain(value: Any) -> Any:
    """The usage objects of the OpenAI, Anthropic and Google SDKs are pydantic models."""
    if not hasattr(value, "model_dump"):
        raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")
    return value.model_dump(mode="json")


def _refusal(status: int, body: bytes) -> RoutingplaneError:
    try:
        error = msgspec.json.decode(body, type=_Envelope).error
    except msgspec.DecodeError:
        return RoutingplaneError(f"The server answered HTTP {status}.", status=status)
    return RoutingplaneError(error.message, status=status, code=error.code, param=error.param)


class Transport:
    def __init__(self, base_url: str, key: str, timeout: float, retries: int) -> None:
        self._root = base_url.rstrip("/").removesuffix("/v1") + "/v1"
        self._key, self._timeout, self._retries = key, timeout, retries

    def pages(self, address: str, shape: type[Page[T]], **filters: object) -> Iterator[T]:
        """Every entry of a list. Each page is fetched when it is reached."""
        cursor = None
        while True:
            page = self.call(with_query(address, **filters, cursor=cursor), None, shape)
            yield from page.data
            if not (cursor := page.next_cursor):
                return

    def call(self, address: str, body: Any, shape: type[T], *, method: str | None = None, repeatable: bool = True) -> T:
        """Unless `method` is given, a POST, or with no body a GET."""
        data = None if body is None else msgspec.json.encode(body, enc_hook=_plain)
        request = Request(self._root + address, data, {"Content-Type": "application/json"}, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self._key}")
        tries = 0
        while True:
            pause = 0.25 * 2**tries
            try:
                with urlopen(request, timeout=self._timeout) as response:
                    return msgspec.json.decode(response.read(), type=shape)
            except HTTPError as response:
                with response:
                    if response.code == 422:
                        return msgspec.json.decode(response.read(), type=shape)
                    error = _refusal(response.code, response.read())
                if (asked := response.headers.get("Retry-After", "")).isdigit():
                    pause = int(asked)
            except (OSError, HTTPException) as cause:
                error = RoutingplaneError(f"No answer from {self._root}: {cause}")
            safe = error.status in _PASSING if repeatable else error.status == 429
            if not safe or tries >= self._retries or pause > _LONGEST_PAUSE:
                raise error
            tries += 1
            time.sleep(pause)
