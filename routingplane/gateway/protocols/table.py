"""The table of protocols, and the ways in and out that use it."""

from collections.abc import Sequence

from msgspec import Raw
from msgspec.structs import replace

from routingplane.core.errors import Invalid
from routingplane.gateway.protocols import chat, converse, embeddings, gemini, messages, responses
from routingplane.gateway.protocols.draft import Draft
from routingplane.gateway.protocols.fields import NULL, check_objects, join, read_fields
from routingplane.gateway.protocols.forwarding import Forward, droppable
from routingplane.gateway.protocols.incoming import Incoming
from routingplane.gateway.protocols.marks import needs_cache_marks
from routingplane.gateway.protocols.neutral import MAX_NAMES, Reasoning, label
from routingplane.gateway.protocols.protocol import Door, Protocol
from routingplane.gateway.protocols.reply import Reply
from routingplane.gateway.protocols.target import Outgoing, Target

PROTOCOLS: dict[str, Protocol] = {
    "chat": chat.PROTOCOL,
    "responses": responses.PROTOCOL,
    "messages": messages.PROTOCOL,
    "gemini": gemini.PROTOCOL,
    "converse": converse.PROTOCOL,
}
_DOORS: dict[str, Door] = {name: protocol.door for name, protocol in PROTOCOLS.items() if protocol.door}
# Errors at the door for embeddings are spelt as at chat's.
_ENVELOPES = _DOORS | {"embeddings": _DOORS["chat"]}


def read_request(door: str, data: bytes, headers: dict[bytes, bytes], counting: bool = False) -> Incoming:
    """Raises Invalid. `counting` is for a request whose tokens are only to be counted."""
    check_objects(data)
    fields = read_fields(data)
    routing: Raw = fields.pop("routing", NULL)
    if door == "embeddings":
        incoming = embeddings.read_request(data, fields)
    else:
        incoming = _DOORS[door].read_request(data, fields, headers, counting)
    incoming.routing = routing
    return incoming


def choose_protocol(door: str, listed: Sequence[str]) -> str | None:
    """The protocol in which to call a provider that lists these. None if it has no embeddings."""
    if door == "embeddings":
        return next((name for name in listed if name in embeddings.PROTOCOLS), None)
    return door if door in listed else listed[0]


def write_request(incoming: Incoming, target: Target) -> Outgoing:
    try:
        if incoming.door == target.protocol:
            return _DOORS[incoming.door].forward(Forward(incoming, target))
        return _translate(incoming, target)
    except RecursionError:
        raise Invalid("The body is nested too deeply.") from None


def _translate(incoming: Incoming, target: Target) -> Outgoing:
    request, spelling, drop = incoming.request, _DOORS[incoming.door].spelling, droppable(target)
    if (effort := request.later_effort) and (request.reasoning.on is not False or request.reasoning.effort):
        request = replace(request, reasoning=Reasoning(effort != "none", effort, None, request.reasoning.summary))
    protocol = PROTOCOLS[target.protocol]
    options = {name: value for name, value in request.options.items() if drop.isdisjoint((name, spelling.get(name)))}
    unasked = [name for name in request.options if name not in options]
    plain = not (incoming.blanks or incoming.media)
    draft = Draft(request, target, protocol.form, stream=incoming.stream, options=options, plain=plain)
    if incoming.has_cache_marks:
        if needs_cache_marks(target.protocol, target.quirks):
            draft.place_marks()
        else:
            draft.dropped.append("cache_control")
    elif needs_cache_marks(target.protocol, target.quirks):
        draft.cache = target.cache
    if request.reasoning.on and not target.effort:
        draft.dropped.append("reasoning_effort")
    path, body, headers = protocol.write_request(draft)
    unasked += [name for name in sorted(drop) if body.pop(name, None) is not None and name in incoming.fields]
    lost = [name for name, carriers in request.features.items() if target.protocol not in carriers]
    names = [
        *lost,
        *request.left_out,
        *(spelling.get(name, name) for name in (*draft.dropped, *draft.options, *unasked)),
    ]
    return Outgoing(path, join(body), headers, tuple(dict.fromkeys(map(label, names)))[:MAX_NAMES], draft.signed)


def open_reply(incoming: Incoming, target: Target, shown_as: str | None = None, secret: str = "") -> Reply:
    return Reply(incoming, target, _DOORS[incoming.door], PROTOCOLS[target.protocol], shown_as, secret)


def keep_alive(door: str) -> bytes:
    return _ENVELOPES[door].keep_alive


def error_body(door: str, status: int, code: str, message: str, param: str | None = None) -> bytes:
    return _ENVELOPES[door].error_body(status, code, message, param)


def error_event(door: str, status: int, code: str, message: str, param: str | None = None) -> bytes:
    return _ENVELOPES[door].error_event(status, code, message, param)
