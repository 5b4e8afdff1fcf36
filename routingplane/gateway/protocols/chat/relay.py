"""Pass a chat provider's answer on to a chat caller."""

from msgspec import UNSET

from routingplane.gateway.protocols.chat.errors import error_event
from routingplane.gateway.protocols.chat.read_answer import DONE, ChatReader
from routingplane.gateway.protocols.fields import join, opened_answer, split_answer
from routingplane.gateway.protocols.hiding import hide
from routingplane.gateway.protocols.sse import event


class ChatRelay:
    def __init__(self, reader: ChatReader, shown_as: str | None, wants_usage: bool) -> None:
        self._reader, self._shown_as, self._wants_usage = reader, shown_as, wants_usage

    def whole(self, data: bytes) -> bytes:
        return join(hide(split_answer(data), self._shown_as)) if self._shown_as else data

    def whole_as_events(self, data: bytes) -> bytes:
        answer = opened_answer(self.whole(data))
        usage = answer.pop("usage", None)
        answer["object"] = "chat.completion.chunk"
        for choice in answer["choices"]:
            choice["delta"] = choice.pop("message", None) or {}
            for index, call in enumerate(choice["delta"].get("tool_calls") or ()):
                call["index"] = index
        totals = [answer | {"choices": [], "usage": usage}] if usage and self._wants_usage else []
        return b"".join(event(join(chunk)) for chunk in (answer, *totals)) + self.end()

    def event(self, data: bytes) -> bytes:
        chunk = self._reader.chunk
        # The gateway always asks for usage. A caller that did not may trip over a chunk with no choice.
        unasked = chunk.usage is not UNSET and not self._wants_usage
        if not (unasked or self._shown_as) or data == DONE:
            return event(data)
        if unasked and chunk.usage and not chunk.choices:
            return b""
        fields = split_answer(data)
        if unasked:
            del fields["usage"]
        return event(join(hide(fields, self._shown_as) if self._shown_as else fields))

    def end(self) -> bytes:
        return event(DONE)

    def fail(self, status: int, code: str, message: str) -> bytes:
        return error_event(status, code, message, None)
