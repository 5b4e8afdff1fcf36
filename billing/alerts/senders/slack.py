"""Slack's incoming webhooks, with Block Kit."""

from html import escape
from typing import Any

import msgspec

from billing.alerts.addresses import Address
from billing.alerts.messages import LINK_TEXT, Message, Section
from billing.http_post import post


def send(address: Address, message: Message) -> str:
    blocks = [block for section in message.sections for block in _blocks(section)]
    body = {"text": message.title, "blocks": blocks, "unfurl_links": False}
    return post(address.to, msgspec.json.encode(body), {}).result().error


def _blocks(section: Section) -> list[dict[str, Any]]:
    link = f"<{escape(section.link, quote=False)}|{LINK_TEXT}>"
    return [
        {"type": "header", "text": _plain(section.title)},
        {"type": "section", "text": _plain(section.text)},
        {"type": "context", "elements": [{"type": "mrkdwn", "text": link}]},
    ]


def _plain(text: str) -> dict[str, Any]:
    """Slack reads &, < and > as markup, and `<!channel>` would notify everyone."""
    return {"type": "plain_text", "text": escape(text, quote=False)[:3000], "emoji": False}
