"""JSON over HTTP, tried again where that is safe."""

import time
from http.client import HTTPException
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import msgspec

from routingplane.client.errors import RoutingplaneError

T = TypeVar("T")
_PASSING = (None, 429, 502, 503, 504)
_LONGEST_PAUSE = 30


class _Error(msgspec.Struct):
    message: str
    code: str | None = None
    param: str | None = None


class _Envelope(msgspec.Struct):
    error: _Error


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

    def call(self, path: str, body: Any, shape: type[T], *, repeatable: bool = True) -> T:
        """A POST, or with no body a GET."""
        data = None if body is None else msgspec.json.encode(body, enc_hook=_plain)
        request = Request(self._root + path, data, {"Content-Type": "application/json"})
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
