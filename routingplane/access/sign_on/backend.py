"""mozilla-django-oidc's backend, with discovery, the checks of the ID token that it leaves out, and our accounts."""

from typing import Any

import jwt
from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest
from mozilla_django_oidc.auth import OIDCAuthenticationBackend

from routingplane.access.sign_on.accounts import Claims, user_for
from routingplane.access.sign_on.discovery import discover
from routingplane.core.errors import Forbidden
from routingplane.core.language import Phrase


class SignOnBackend(OIDCAuthenticationBackend):
    """It raises where it refuses. A plain failure would count as a wrong password for everyone at that address."""

    def get_settings(self, name: str, *default: Any) -> Any:
        if name == "OIDC_TOKEN_USE_BASIC_AUTH":
            return "client_secret_post" not in self.provider.token_endpoint_auth_methods_supported
        return super().get_settings(name, *default)

    def authenticate(self, request: HttpRequest, **credentials: Any) -> User | None:
        # The password form also asks every backend. It must work while the provider is down.
        if not credentials.get("nonce"):
            return None
        self.provider = discover(settings.OIDC_ISSUER)
        self.OIDC_OP_TOKEN_ENDPOINT = self.provider.token_endpoint
        self.OIDC_OP_USER_ENDPOINT = self.provider.userinfo_endpoint
        self.OIDC_OP_JWKS_ENDPOINT = self.provider.jwks_uri
        return super().authenticate(request, **credentials)

    def retrieve_matching_jwk(self, token: str) -> jwt.PyJWK:
        """A provider with only one key may leave its id out of the token, which the library does not expect."""
        if "kid" in jwt.get_unverified_header(token):
            return super().retrieve_matching_jwk(token)
        return jwt.PyJWKClient(self.provider.jwks_uri, timeout=settings.OIDC_TIMEOUT).get_signing_keys()[0]

    def get_or_create_user(self, access_token: str, id_token: str, payload: Claims) -> User:
        audience = payload.get("aud")
        if self.OIDC_RP_CLIENT_ID not in (audience if isinstance(audience, list) else [audience]):
            raise Forbidden(Phrase("The provider's token is meant for another application."))
        if payload.get("iss") != self.provider.issuer or not payload.get("sub"):
            raise Forbidden(Phrase("The provider's token has the wrong issuer, or names nobody."))
        # Some providers put the groups in the token, and others only in the user information.
        information = self.get_userinfo(access_token, id_token, payload) if self.OIDC_OP_USER_ENDPOINT else {}
        if information.get("sub", payload["sub"]) != payload["sub"]:
            raise Forbidden(Phrase("The provider's token and its user information name different people."))
        return user_for(information | payload)
