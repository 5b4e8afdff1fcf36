"""Keys, roles and rate limits as DRF's authentication, permission and throttle classes."""

from typing import Any

from rest_framework.authentication import BaseAuthentication
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from routingplane.access import keys, rates
from routingplane.access.caller import Caller
from routingplane.core.errors import Refusal
from routingplane.core.threads import run_inline

# Where the server leaves the outcome of checking the key, which it does before it reads a body.
CHECKED = "routingplane.caller"


def secret_of(meta: dict[str, Any]) -> str:
    return keys.secret_in(meta.get("HTTP_AUTHORIZATION"), meta.get("HTTP_X_API_KEY"))


class KeyAuthentication(BaseAuthentication):
    """`request.auth` is the `Caller`. A key is no person, so there is no `request.user`."""

    def authenticate(self, request: Request) -> tuple[None, Caller]:
        meta = request.META
        checked = meta.get(CHECKED) or run_inline(keys.authenticate(secret_of(meta)))
        if isinstance(checked, Refusal):
            raise checked
        return None, checked


class HasRole(BasePermission):
    """The view's `readers` may GET, its `writers` may do the rest, and an operator may do both."""

    def has_permission(self, request: Request, view: Any) -> bool:
        caller: Any = request.auth
        caller.require(*(view.readers if request.method in SAFE_METHODS else view.writers))
        return True


class KeyThrottle(BaseThrottle):
    """Refuses by raising, so that the error can name the limit. It may wait for Redis, so it needs a thread."""

    def allow_request(self, request: Request, view: Any) -> bool:
        caller: Any = request.auth
        run_inline(rates.admit(caller))
        return True
