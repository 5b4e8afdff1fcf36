"""Secrets for forms that may be sent twice.

After a double click, the browser shows only the second answer. So the secret is derived from a random token in the
form and from the session, neither of which the key keeps. The second request finds the key that the first one made,
and can show its secret.
"""

import secrets
from datetime import timedelta

from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from routingplane.access import keys
from routingplane.access.models import ApiKey

SHOWN_FOR = timedelta(minutes=1)


class SentBefore(Exception):
    """`secret` is None once it is too late to show it."""

    def __init__(self, key: ApiKey, secret: str | None) -> None:
        self.key, self.secret = key, secret


def new_token() -> str:
    return secrets.token_urlsafe(32)


def secret_for(request: HttpRequest) -> str:
    token = request.POST.get("token") or new_token()
    source = f"{request.session.session_key} {request.path} {token}"
    return "rp-" + salted_hmac("routingplane.key", source, algorithm="sha256").hexdigest()[:48]


def check_not_sent_before(request: HttpRequest) -> None:
    """Call under the lock that the first request held."""
    secret = secret_for(request)
    if key := ApiKey.objects.filter(digest=keys.digest(secret)).first():
        recent = key.events.filter(action__in=("created", "rotated"), at__gt=timezone.now() - SHOWN_FOR).exists()
        raise SentBefore(key, secret if recent else None)
