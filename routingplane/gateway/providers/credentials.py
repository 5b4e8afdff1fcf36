"""Proves to a provider who is calling: with an API key, or with the credentials of the cloud that it runs in.

Each cloud's own library finds the credentials, as it would for any other program on this machine.
"""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

from django.views.decorators.debug import sensitive_variables
from yarl import URL

from routingplane.gateway.providers.endpoints import Endpoint
from routingplane.gateway.providers.failures import Failure
from rules.engine.document import Provider

log = logging.getLogger(__name__)
# Each library renews a credential that has less than about four minutes left, so what it gives lasts that long.
RENEW_SECONDS = 60
USABLE_SECONDS = 180
RETRY_SECONDS = 5


class CloudCredential:
    """One cloud's current credential. It is fetched in a thread of its own, and renewed before callers have to wait."""

    def __init__(self, auth: str, connect: Callable[[], Callable[[], Any]]) -> None:
        self._auth, self._connect = auth, cache(connect)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix=f"{auth}-credentials")
        self._lock = threading.Lock()
        self._value: Any = None
        self._fetched = self._tried = -math.inf
        self._fetching: Future[str] | None = None

    async def get(self) -> Any:
        if (age := time.monotonic() - self._fetched) < RENEW_SECONDS:
            return self._value
        fetching = self._renew()
        # Shielded, since other calls wait for the same fetch.
        if age > USABLE_SECONDS and (trouble := await asyncio.shield(asyncio.wrap_future(fetching))):
            raise Failure("not_configured", cause=trouble)
        return self._value

    def _renew(self) -> Future[str]:
        with self._lock:
            if not self._fetching or (self._fetching.done() and time.monotonic() - self._tried > RETRY_SECONDS):
                self._fetching = self._thread.submit(self._fetch)
            return self._fetching

    def _fetch(self) -> str:
        """What went wrong, if anything did."""
        try:
            self._value, self._fetched = self._connect()(), time.monotonic()
        except ImportError:
            return f"`auth: {self._auth}` needs the extra routingplane[{self._auth}]"
        except Exception as error:
            # The libraries share no base class, and their messages may quote a credential.
            log.warning("No %s credentials could be had: %s", self._auth, type(error).__name__)
            return f"this server has no working {self._auth} credentials ({type(error).__name__})"
        finally:
            self._tried = time.monotonic()
        return ""


def _aws() -> Callable[[], Any]:
    from botocore.exceptions import NoCredentialsError
    from botocore.session import Session

    if (credentials := Session().get_credentials()) is None:
        raise NoCredentialsError
    return credentials.get_frozen_credentials


def _google() -> Callable[[], Any]:
    import google.auth
    from google.auth.credentials import TokenState
    from google.auth.transport.requests import Request

    credentials, _ = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])

    def token() -> Any:
        if credentials.token_state != TokenState.FRESH:
            credentials.refresh(Request())
        return credentials.token

    return token


def _azure() -> Callable[[], Any]:
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    return get_bearer_token_provider(DefaultAzureCredential(), "https://cognitiveservices.azure.com/.default")


@cache
def credential_of(auth: str) -> CloudCredential:
    return CloudCredential(auth, {"aws": _aws, "google": _google, "azure": _azure}[auth])


class Signer:
    """Adds a provider's credentials to requests. `secret` is the text that must not reach a caller."""

    __slots__ = ("_header", "secret")

    def __init__(self, secret: str, header: str | None = None) -> None:
        self.secret, self._header = secret, header

    def sign(self, url: URL, headers: dict[str, str], body: bytes) -> dict[str, str]:
        if self.secret and self._header:
            headers[self._header] = self.secret
        elif self.secret:
            headers["authorization"] = f"Bearer {self.secret}"
        return headers


class _AwsSigner(Signer):
    __slots__ = ("_auth",)

    def __init__(self, credentials: Any, service: str, region: str) -> None:
        from botocore.auth import SigV4Auth

        super().__init__(credentials.token or credentials.access_key)
        self._auth = SigV4Auth(credentials, service, region)

    def sign(self, url: URL, headers: dict[str, str], body: bytes) -> dict[str, str]:
        from botocore.awsrequest import AWSRequest

        request = AWSRequest("POST", str(url), headers, body)
        self._auth.add_auth(request)
        return dict(request.headers.items())


@sensitive_variables()
async def cloud_signer(provider: Provider, endpoint: Endpoint) -> Signer:
    if provider.auth == "aws":
        return _AwsSigner(await credential_of("aws").get(), endpoint.vendor.aws_service, provider.region)
    if not endpoint.may_get_token(provider.auth):
        cause = f"the {provider.auth} token is not sent to this host unless ROUTINGPLANE_CLOUD_TOKEN_HOSTS lists it"
        raise Failure("not_configured", cause=cause)
    return Signer(await credential_of(provider.auth).get())
