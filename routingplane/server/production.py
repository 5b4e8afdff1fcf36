"""What only a production set-up needs: checks for `check --deploy`, and the client's address behind a proxy."""

import os
from typing import Any

from django.conf import settings
from django.core import checks
from django.http import HttpRequest


def client_address(request: HttpRequest) -> str:
    """Sign-ins are throttled by address. Were it the proxy's, a stranger's guesses would lock the real user out."""
    # Only the last entry is the proxy's own word.
    return request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip() or request.META["REMOTE_ADDR"]


def check_shared_secret(**_: Any) -> list[checks.CheckMessage]:
    if not settings.DATABASE_URL or os.environ.get("SECRET_KEY"):
        return []
    hint = "Give every node the same SECRET_KEY, or they cannot read each other's sessions and stored provider keys."
    return [checks.Warning("SECRET_KEY is not set, so this node made up its own.", hint, id="routingplane.W001")]
