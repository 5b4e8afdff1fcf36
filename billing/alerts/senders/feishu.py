"""The custom bots of Feishu and Lark, with message cards."""

import hmac
import time
from base64 import b64encode
from typing import Any

import msgspec
from django.utils.translation import gettext_noop

from billing.alerts.addresses import Address
from billing.alerts.messages import LINK_TEXT, Message, Section
from billing.http_post import post

_ERRORS = {
    11232: "too many messages",
    19021: "the signing secret is wrong, or this server's clock is",
    19022: "this server's IP address is not on the bot's list",
    19024: 'the message lacks the bot\'s keyword; add "routingplane" to its keywords',
}


class _Answer(msgspec.Struct):
    code: int


def send(address: Address, message: Message) -> str:
    card = {
        "header": {"title": _plain(message.title), "template": "orange"},
        "elements": [element for section in message.sections for element in _elements(section)],
    }
    body: dict[str, Any] = {"msg_type": "interactive", "card": card}
    if address.signing_secret:
        timestamp = int(time.time())
        body |= {"timestamp": str(timestamp), "sign": signature(timestamp, address.signing_secret)}
    receipt = post(address.to, msgspec.json.encode(body), {}, read_answer=True).result()
    return receipt.error or _refusal(receipt.answer)


def signature(timestamp: int, secret: str) -> str:
    """Feishu puts the time and the secret in the key, and signs an empty message."""
    return b64encode(hmac.digest(f"{timestamp}\n{secret}".encode(), b"", "sha256")).decode()


def _refusal(answer: bytes) -> str:
    """Feishu refuses a message with the status 200 and a code in the body."""
    try:
        code = msgspec.json.decode(answer, type=_Answer).code
    except msgspec.DecodeError:
        return gettext_noop("The answer did not come from a Feishu bot")
    return f"Feishu answered with code {code}: {_ERRORS.get(code, 'the message was refused')}" if code else ""


def _elements(section: Section) -> list[dict[str, Any]]:
    button = {"tag": "button", "type": "default", "text": _plain(LINK_TEXT), "url": section.link}
    return [
        {"tag": "div", "text": {"tag": "lark_md", "content": f"**{section.title}**"}},
        {"tag": "div", "text": _plain(section.text)},
        {"tag": "action", "actions": [button]},
    ]


def _plain(text: str) -> dict[str, str]:
    """Mentions and links are read only in `lark_md`, never in `plain_text`."""
    return {"tag": "plain_text", "content": text}
