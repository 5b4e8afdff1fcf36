"""Read a Responses provider's answer."""

from typing import Any

import msgspec
from msgspec import Struct

from routingplane.gateway.protocols.answers import AnswerReader, Sink, decode, decode_event
from routingplane.gateway.protocols.fields import Fields, join
from routingplane.gateway.protocols.neutral import BadAnswer, stopped_by

_ENDS = ("response.completed", "response.incomplete", "response.failed")
_FAILURES = ("failed", "cancelled", "queued", "in_progress")
_CALLS = ("function_call", "custom_tool_call")
_ARGUMENTS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")
_THINKING = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta", "response.reasoning.delta")
_KNOWN = (*_ENDS, *_ARGUMENTS, *_THINKING, "response.output_item.", "response.output_text.delta", "error")


class _Part(Struct, gc=False):
    text: str | None = None
    refusal: str | None = None


class _Item(Struct, gc=False):
    type: str = ""
    id: str | None = None
    content: list[_Part] | str | None = None
    summary: list[_Part] | str | None = None
    encrypted_content: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    input: Any = None


class _Incomplete(Struct, gc=False):
    reason: str | None = None


class _Response(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    status: str | None = None
    output: list[_Item] | None = None
    incomplete_details: _Incomplete | None = None
    usage: Fields | None = None
    error: Any = None


class _Event(Struct, gc=False):
    type: str = ""
    sequence_number: int | None = None
    output_index: int | None = None
    summary_index: int | None = None
    delta: str | None = None
    item: _Item | None = None
    response: _Response | None = None
    error: Any = None
    code: Any = None
    message: Any = None


_RESPONSE, _EVENT = msgspec.json.Decoder(_Response), msgspec.json.Decoder(_Event)


def _parts(content: list[_Part] | str | None) -> list[_Part]:
    return [_Part(content)] if isinstance(content, str) else content or []


class ResponsesReader(AnswerReader):
    """Some servers stream an item's content, and some give it only with the item's end or the answer's."""

    def __init__(self, sink: Sink, choices: int = 1) -> None:
        super().__init__(sink)
        # Of the last event: its type, its number, and whether it holds the response.
        self.kind, self.sequence, self.holds_response = "", -1, False
        self.response_id: str | None = None
        self._opened: set[int | None] = set()
        self._streamed: set[int | None] = set()
        self._summary: tuple[int | None, int | None] | None = None
        self._items_ended = False

    def whole(self, data: bytes) -> None:
        response = decode(data, _RESPONSE)
        self._ended(response)
        if response.output is None:
            raise BadAnswer
        self.end()

    def event(self, name: bytes, data: bytes) -> None:
        kind, event = decode_event(name, data, _EVENT, _KNOWN)
        self.kind, self.holds_response = kind, event is None or event.response is not None
        if event is None:
            return
        self.sequence = event.sequence_number or self.sequence + 1
        if event.delta:
            self._delta(kind, event, event.delta)
        elif kind == "error" or event.error:
            raise BadAnswer(event.error or {"code": event.code, "message": event.message})
        elif kind == "response.output_item.added" and event.item:
            self._open(event.output_index, event.item)
        elif kind == "response.output_item.done" and event.item:
            self._items_ended = True
            self._item(event.output_index, event.item)
        elif kind in _ENDS:
            response = event.response or _Response()
            response.status = kind.removeprefix("response.") if response.status != "incomplete" else response.status
            self._ended(response)
            self.done = True
        elif event.response:
            self.model, self.response_id = event.response.model, event.response.id

    def _delta(self, kind: str, event: _Event, delta: str) -> None:
        index = event.output_index
        if kind == "response.output_text.delta":
            self.sink.text(delta)
        elif kind in _ARGUMENTS:
            if index not in self._opened:
                return
            self.sink.arguments(index, delta)
        elif kind in _THINKING:
            another = self._summary and self._summary[0] == index and self._summary[1] != event.summary_index
            self._summary = index, event.summary_index
            self.sink.thinking(f"\n\n{delta}" if another else delta)
        elif kind == "response.refusal.delta":
            self.sink.refusal(delta)
        else:
            self.sink.other()
            return
        self._streamed.add(index)

    def _ended(self, response: _Response) -> None:
        self.usage, self.model = response.usage or self.usage, response.model or self.model
        if response.error:
            raise BadAnswer(response.error)
        if response.status in _FAILURES:
            raise stopped_by(response.status)
        reason = response.incomplete_details.reason if response.incomplete_details else None
        self.stop = "done" if response.status != "incomplete" else "blocked" if reason == "content_filter" else "limit"
        for index, item in enumerate(response.output or ()):
            if not self._items_ended:
                self._item(index, item)
            elif item.type == "reasoning" and item.encrypted_content:
                # It can differ from the one in the item's own end, and a caller may keep either.
                self.signatures.append(item.encrypted_content)

    def _open(self, index: int | None, item: _Item) -> None:
        if index in self._opened:
            return
        if item.type in _CALLS and item.name:
            self._opened.add(index)
            self.sink.call(index, item.call_id, item.name)
        elif item.type not in ("message", "reasoning", *_CALLS):
            self._opened.add(index)
            self.sink.other()

    def _item(self, index: int | None, item: _Item) -> None:
        self._open(index, item)
        if index not in self._streamed and None not in self._streamed:
            self._content(index, item)
        if item.type == "reasoning":
            self.signatures.append(item.encrypted_content or item.id or "")
            self.sink.seal(f"{item.id or ''} {item.encrypted_content}" if item.encrypted_content else "")
        self._opened.discard(None)
        self._streamed.discard(None)

    def _content(self, index: int | None, item: _Item) -> None:
        if item.type == "message":
            for part in _parts(item.content):
                if part.text:
                    self.sink.text(part.text)
                elif part.refusal:
                    self.sink.refusal(part.refusal)
        elif item.type == "reasoning":
            if text := "\n\n".join([part.text for part in _parts(item.summary or item.content) if part.text]):
                self.sink.thinking(text)
        elif item.type in _CALLS and (arguments := item.arguments or item.input):
            self.sink.arguments(index, arguments if isinstance(arguments, str) else join(arguments).decode())
