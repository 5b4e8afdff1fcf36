"""The provider's addresses, read from its discovery document."""

import msgspec
import requests
from cachetools.func import ttl_cache
from django.conf import settings

from routingplane.core.errors import Unavailable
from routingplane.core.language import Phrase


class Provider(msgspec.Struct):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str = ""
    token_endpoint_auth_methods_supported: tuple[str, ...] = ("client_secret_basic",)


@ttl_cache(maxsize=1, ttl=3600)
def discover(issuer: str) -> Provider:
    address = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
    response = requests.get(address, timeout=settings.OIDC_TIMEOUT)
    response.raise_for_status()
    provider = msgspec.json.decode(response.content, type=Provider)
    if provider.issuer.rstrip("/") != issuer.rstrip("/"):
        raise Unavailable(
            Phrase("The provider calls itself {own}, but OIDC_ISSUER is {set}.", own=provider.issuer, set=issuer)
        )
    return provider
