"""Pass a Messages provider's answer on to a Messages caller."""

from collections.abc import Iterator

from routingplane.gateway.protocols.fields import Fields, join, opened_answer, split_answer
from routingplane.gateway.protocols.hiding import hide, hide_within
from routingplane.gateway.protocols.messages.errors import error_event
from routingplane.gateway.protocols.messages.read_answer import MessagesReader
from routingplane.gateway.protocols.sse import relayed_event, typed_event


def _events(message: Fields) -> Iterator[Fields]:
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None, "stop_sequence": None}}
    for index, block in enumerate(message["content"]):
        deltas = []
        for name in ("text", "thinking", "signature"):
            if name in block:
                deltas.append({"type": f"{name}_delta", name: block[name]})
                block[name] = ""
        if "input" in block:
            deltas.append({"type": "input_json_delta", "partial_json": join(block["input"]).decode()})
            block["input"] = {}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message.get("stop_reason") or "end_turn", "stop_sequence": message.get("stop_sequence")}
    yield {"type": "message_delta", "delta": stop, "usage": message.get("usage") or {"output_tokens": 0}}
    yield {"type": "message_stop"}


class MessagesRelay:
    def __init__(self, reader: MessagesReader, shown_as: str | None, wants_usage: bool) -> None:
        self._reader, self._shown_as = reader, shown_as

    def whole(self, data: bytes) -> bytes:
        return join(hide(split_answer(data), self._shown_as)) if self._shown_as else data

    def whole_as_events(self, data: bytes) -> bytes:
        return b"".join(map(typed_event, _events(opened_answer(self.whole(data)))))

    def event(self, data: bytes) -> bytes:
        kind = self._reader.kind
        if self._shown_as and kind.startswith("message_"):
            data = hide_within(data, "message", self._shown_as)
        return relayed_event(kind, data)

    def end(self) -> bytes:
        return typed_event({"type": "message_stop"})

    def fail(self, status: int, code: str, message: str) -> bytes:
        return error_event(status, code, message, None)
