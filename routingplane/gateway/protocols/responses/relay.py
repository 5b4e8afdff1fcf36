"""Pass a Responses provider's answer on to a Responses caller."""

from collections.abc import Iterator

from routingplane.gateway.protocols.chat.errors import error_object
from routingplane.gateway.protocols.fields import Fields, join, opened_answer, split_answer
from routingplane.gateway.protocols.hiding import hide, hide_within
from routingplane.gateway.protocols.responses.errors import failure_events
from routingplane.gateway.protocols.responses.read_answer import ResponsesReader
from routingplane.gateway.protocols.sse import relayed_event, typed_event


def _events(response: Fields) -> Iterator[tuple[str, Fields]]:
    yield "created", {"response": response | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        said = item["content"] if item.get("type") == "message" and isinstance(item.get("content"), list) else []
        yield "output_item.added", {"output_index": index, "item": item | {"content": []} if said else item}
        for position, part in enumerate(said):
            at = {"item_id": item.get("id"), "output_index": index, "content_index": position}
            yield "content_part.added", at | {"part": part | {"text": ""} if part.get("text") else part}
            if part.get("text"):
                yield "output_text.delta", at | {"delta": part["text"], "logprobs": []}
                yield "output_text.done", at | {"text": part["text"], "logprobs": []}
            yield "content_part.done", at | {"part": part}
        yield "output_item.done", {"output_index": index, "item": item}
    yield "incomplete" if response.get("status") == "incomplete" else "completed", {"response": response}


class ResponsesRelay:
    def __init__(self, reader: ResponsesReader, shown_as: str | None, wants_usage: bool) -> None:
        self._reader, self._shown_as = reader, shown_as

    def whole(self, data: bytes) -> bytes:
        return join(hide(split_answer(data), self._shown_as)) if self._shown_as else data

    def whole_as_events(self, data: bytes) -> bytes:
        return b"".join(
            typed_event({"type": f"response.{name}", "sequence_number": number} | fields)
            for number, (name, fields) in enumerate(_events(opened_answer(self.whole(data))))
        )

    def event(self, data: bytes) -> bytes:
        reader = self._reader
        if self._shown_as and reader.kind and reader.holds_response:
            data = hide_within(data, "response", self._shown_as)
        return relayed_event(reader.kind, data)

    def end(self) -> bytes:
        return b""

    def fail(self, status: int, code: str, message: str) -> bytes:
        reader = self._reader
        return failure_events(error_object(status, code, message, None), reader.response_id, reader.sequence + 1)
