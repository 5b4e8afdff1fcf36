"""A channel's address is a secret, since anyone who has it can post there. It is stored encrypted under SECRET_KEY."""

import msgspec
from cryptography.fernet import InvalidToken
from django.utils.translation import gettext_noop
from django.views.decorators.debug import sensitive_variables

from rules.catalog.secrets import cipher

_PURPOSE = "alert addresses"
UNREADABLE = gettext_noop("The address was encrypted under another SECRET_KEY: type it again")


class Address(msgspec.Struct):
    """`to` is a webhook's URL, or e-mail addresses with commas between them."""

    to: str
    signing_secret: str = ""


@sensitive_variables()
def encrypt(address: Address) -> str:
    return cipher(_PURPOSE).encrypt(msgspec.json.encode(address)).decode()


def decrypt(secret: str) -> Address | None:
    try:
        return msgspec.json.decode(cipher(_PURPOSE).decrypt(secret), type=Address)
    except InvalidToken:
        return None
