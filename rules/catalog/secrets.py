"""Providers' keys: from the environment, or typed in the admin and encrypted under SECRET_KEY."""

import os
import re
from base64 import urlsafe_b64encode
from typing import Literal
from urllib.parse import urlsplit

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django import forms
from django.conf import settings
from django.db import transaction
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext, gettext_noop
from django.utils.translation import gettext_lazy as _
from django.views.decorators.debug import sensitive_variables

from routingplane.core.caches import Cached, touch
from rules.catalog import health
from rules.catalog.models import Provider
from rules.engine import document

TOPIC = "secrets"
State = Literal["typed", "environment", "none", "variable_unset", "variable_unusable", "moved", "unreadable"]
STATES: dict[State, str] = {
    "typed": gettext_noop("A typed key is stored, encrypted"),
    "environment": gettext_noop("The key comes from the environment"),
    "none": gettext_noop("No key is sent"),
    "variable_unset": gettext_noop("The API key variable is not set on this server"),
    "variable_unusable": gettext_noop("The API key variable holds characters that a key cannot have"),
    "moved": gettext_noop("The stored key was typed for another host: type it again"),
    "unreadable": gettext_noop("The stored key was encrypted under another SECRET_KEY: type it again"),
}
_KEY = re.compile(r"[!-~]+")


def cipher(purpose: str = "provider keys") -> MultiFernet:
    """Encrypts under SECRET_KEY. Each purpose gets a key of its own."""
    digests = [
        salted_hmac(purpose, "", each, algorithm="sha256").digest()
        for each in (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)
    ]
    return MultiFernet([Fernet(urlsafe_b64encode(digest)) for digest in digests])


def origin(base_url: str) -> str:
    parts = urlsplit(base_url)
    return f"{parts.scheme}://{parts.netloc.lower()}"


@sensitive_variables()
@transaction.atomic
def store(provider: Provider, key: str) -> None:
    """A blank key removes the stored one.

    The key is tied to the provider's host. Otherwise whoever can edit an address could have the key sent to them.
    """
    provider.secret = cipher().encrypt(f"{key} {origin(provider.base_url)}".encode()).decode() if key else ""
    Provider.objects.filter(id=provider.id).update(secret=provider.secret)
    health.restore_provider(provider.id)
    touch(TOPIC)


class Keyring:
    def __init__(self) -> None:
        keys = cipher()
        self._typed: dict[str, list[str] | None] = {}
        for provider, secret in Provider.objects.exclude(secret="").values_list("id", "secret"):
            try:
                self._typed[provider] = keys.decrypt(secret).decode().split(" ", 1)
            except InvalidToken:
                self._typed[provider] = None

    @sensitive_variables()
    def find(self, provider: Provider | document.Provider) -> tuple[str | None, State]:
        """The key to send, which may be blank; None where one is called for but cannot be had."""
        if provider.id in self._typed:
            if (typed := self._typed[provider.id]) is None:
                return None, "unreadable"
            return (typed[0], "typed") if typed[1] == origin(provider.base_url) else (None, "moved")
        if not provider.api_key_env:
            return "", "none"
        if not (key := os.environ.get(provider.api_key_env, "").strip()):
            return None, "variable_unset"
        return (key, "environment") if _KEY.fullmatch(key) else (None, "variable_unusable")


keyring = Cached(TOPIC, Keyring)


def describe(provider: Provider | document.Provider) -> str:
    return gettext(STATES[keyring.get().find(provider)[1]])


class KeyField(forms.RegexField):
    """Write-only: what was typed is never sent back to the browser, not even with a form's errors."""

    def __init__(self, widget: type[forms.PasswordInput] = forms.PasswordInput) -> None:
        super().__init__(
            rf"\A{_KEY.pattern}\Z",
            label=_("API key"),
            required=False,
            strip=True,
            max_length=8192,
            widget=widget(attrs={"autocomplete": "new-password"}, render_value=False),
            help_text=_(
                "Stored encrypted and never shown again. It wins over the variable. Blank keeps the stored key."
            ),
            error_messages={"invalid": _("A key has no spaces, and only ASCII characters.")},
        )
