"""State that only its maker can read, on its way through the caller.

Across protocols it is packed into a tag, which rides in a field that the caller sends back: a thinking block's
signature, a reasoning item's encrypted content, or the end of a tool call's id. Within one protocol it is not touched,
and its maker is remembered by its digest.
"""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from hashlib import sha256

import msgspec

from routingplane.gateway.protocols.fields import UNREADABLE, join
from routingplane.gateway.protocols.neutral import Part, Request, Seal, Thinking, ToolCall
from routingplane.gateway.protocols.target import Target

TAG = "_rp1_"
# What Gemini takes in place of a signature, for a call that it did not make.
GEMINI_PLACEHOLDER = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="

_REFUSED = re.compile(
    r"signature|encrypted.content|different conversation|redacted_thinking|cannot be modified|item\b.{0,20}\brs_", re.I
)


class _Packed(msgspec.Struct, array_like=True):
    """The text and data of each piece of thinking, and the data of a call's own seal."""

    thoughts: list[tuple[str, str]]
    own: str | None = None


_PACKED = msgspec.json.Decoder(_Packed)
_MAX_THOUGHTS = 1000


def _tag(maker: str, packed: _Packed) -> str:
    return f"{TAG}{maker}_{urlsafe_b64encode(join(packed)).decode().rstrip('=')}"


def _untag(tail: str) -> tuple[str, _Packed]:
    """A tag that a client has damaged holds nothing."""
    maker, _, text = tail.partition("_")
    try:
        packed = _PACKED.decode(urlsafe_b64decode(text + "=="))
    except (ValueError, *UNREADABLE):
        return maker, _Packed([])
    return maker, packed if len(packed.thoughts) <= _MAX_THOUGHTS else _Packed([])


def tag_thinking(seal: Seal, text: str = "") -> str:
    """`text` is for a caller that need not send the thinking itself back."""
    return _tag(seal.maker, _Packed([(text, seal.data)]))


def tag_call(call: ToolCall, before: Sequence[Thinking] = ()) -> str:
    """The id that the caller sees. `before` is thinking for which the caller's protocol has no field."""
    sealed = [(each.text, each.seal) for each in before if each.seal and each.seal.data]
    if not (seal := call.seal or (sealed[0][1] if sealed else None)):
        return call.id
    thoughts = [(text, each.data) for text, each in sealed]
    return call.id + _tag(seal.maker, _Packed(thoughts, call.seal.data if call.seal else None))


def read_thinking(request: Request, text: str, signature: str) -> Thinking:
    if not signature.startswith(TAG):
        request.signatures.append(signature)
        return Thinking(text)
    request.tagged = True
    maker, packed = _untag(signature.removeprefix(TAG))
    return next((Thinking(whole or text, Seal(maker, data)) for whole, data in packed.thoughts), Thinking(text))


def add_call(request: Request, call: ToolCall, parts: list[Part]) -> None:
    """Add a call from the history to its turn, with whatever rode in its id."""
    if TAG in call.id:
        request.tagged = True
        call.id, _, tail = call.id.partition(TAG)
        maker, packed = _untag(tail)
        call.seal = None if packed.own is None else Seal(maker, packed.own)
        # The model thought first, then wrote the text that leads up to this call.
        at = len(parts)
        while at and not isinstance(parts[at - 1], ToolCall):
            at -= 1
        parts[at:at] = [Thinking(text, Seal(maker, data)) for text, data in packed.thoughts]
    parts.append(call)


def bare_id(call_id: str) -> str:
    return call_id.partition(TAG)[0]


def digest(signature: str) -> str:
    return sha256(signature.encode()).hexdigest()[:24]


def unwanted(request: Request, target: Target) -> set[str]:
    """The untagged signatures that this target is not to get."""
    if target.without_unknown:
        return set(request.signatures)
    makers, own = target.makers, target.maker
    return {each for each in request.signatures if makers.get(digest(each), own) != own} if makers else set()


def refuses_signature(message: str) -> bool:
    """Whether a provider's complaint about a request is about the signatures in it."""
    return _REFUSED.search(message) is not None
