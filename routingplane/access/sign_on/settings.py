"""How people sign in. The main settings import all of this, so it imports no model."""

import os
import re
from importlib.util import find_spec

import environ
from django.core.exceptions import ImproperlyConfigured

from routingplane.core.environment import number

_env = environ.Env()

AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]

OIDC_ISSUER = _env.str("OIDC_ISSUER", "")
OIDC_GROUPS_CLAIM = _env.str("OIDC_GROUPS_CLAIM", "") or "groups"
OIDC_SESSION_HOURS = number("OIDC_SESSION_HOURS", float, 8)
# For each role, the provider's groups that give it: OIDC_OPERATOR_GROUPS=platform,sre
OIDC_ROLE_GROUPS = {
    found[1].lower(): groups
    for name in os.environ
    if (found := re.fullmatch(r"OIDC_(\w+)_GROUPS", name)) and (groups := [each.strip() for each in _env.list(name)])
}

# These are read by mozilla-django-oidc. The provider's addresses are discovered when someone signs in.
OIDC_RP_CLIENT_ID = _env.str("OIDC_CLIENT_ID", "")
OIDC_RP_CLIENT_SECRET = os.environ.get("OIDC_CLIENT_SECRET", "")
OIDC_RP_SCOPES = _env.str("OIDC_SCOPES", "") or "openid email profile"
OIDC_RP_SIGN_ALGO = _env.str("OIDC_SIGNING_ALGORITHM", "") or "RS256"
OIDC_OP_AUTHORIZATION_ENDPOINT = OIDC_OP_TOKEN_ENDPOINT = OIDC_OP_USER_ENDPOINT = OIDC_OP_JWKS_ENDPOINT = ""
OIDC_USE_PKCE = True
OIDC_TIMEOUT = 5

if OIDC_ISSUER:
    if not find_spec("mozilla_django_oidc"):
        raise ImproperlyConfigured("OIDC_ISSUER is set, but routingplane's `sso` extra is not installed.")
    if not (OIDC_RP_CLIENT_ID and OIDC_RP_CLIENT_SECRET):
        raise ImproperlyConfigured("OIDC_ISSUER is set, so OIDC_CLIENT_ID and OIDC_CLIENT_SECRET are required.")
    if not OIDC_ROLE_GROUPS:
        raise ImproperlyConfigured("OIDC_ISSUER is set, but no group has a role. Set OIDC_OPERATOR_GROUPS or another.")
    AUTHENTICATION_BACKENDS.append("routingplane.access.sign_on.backend.SignOnBackend")

# Last, so that it is asked only about permissions that every other backend has refused.
AUTHENTICATION_BACKENDS.append("routingplane.access.forbidden.NotesRefusals")
