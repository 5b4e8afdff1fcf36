"""Where the gateway's own cache marks go.

One ends the preamble (tools and system text), which other conversations may share. One ends the request. One stands
where the request before it ended, since a provider looks back only twenty blocks from a mark.
"""

from typing import Any

from routingplane.gateway.protocols.fields import Fields, opened
from routingplane.gateway.protocols.neutral import Lifetime, Mark
from routingplane.gateway.protocols.quirks import Quirks

MARKS: dict[Lifetime, Mark] = {"5m": Mark("ephemeral"), "1h": Mark("ephemeral", "1h")}
# The request before this one ended within so many messages of the end, unless it made a great many calls.
_LOOK_BACK = 200


def needs_cache_marks(protocol: str, quirks: Quirks) -> bool:
    """Whether a provider caches only what is marked."""
    if protocol == "converse":
        # A model that is not recognised is often a profile or an alias of one of these.
        return quirks.family in ("claude", "nova", "")
    return protocol == "messages" or (protocol == "chat" and quirks.chat_cache_marks)


def ends(messages: list[Any]) -> list[Fields]:
    """The last message of this request and of the one before. They are decoded in place, to be changed."""
    found: list[Fields] = []
    answered = False
    for at in range(len(messages) - 1, max(-1, len(messages) - 1 - _LOOK_BACK), -1):
        message = opened(messages[at])
        if not found or (answered and message["role"] != "assistant"):
            messages[at] = message
            found.append(message)
        if len(found) == 2:
            break
        answered |= message["role"] == "assistant"
    return found


def marked(content: Any, mark: Mark) -> Any:
    """Text or a list of blocks, with a mark on the last block that can take one."""
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content or []
    for block in reversed(blocks):
        if "thinking" not in block["type"] and block.get("text") != "":
            block["cache_control"] = mark
            return blocks
    return content
