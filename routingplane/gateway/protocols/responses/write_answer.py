"""Write a neutral answer for a Responses caller."""

import time
from secrets import token_hex

from routingplane.gateway.protocols.answers import StreamWriter, Summary
from routingplane.gateway.protocols.chat.errors import error_object
from routingplane.gateway.protocols.fields import Fields, join, opened_answer, present
from routingplane.gateway.protocols.neutral import Answer, AnswerPart, Refusal, Text, Thinking, ToolCall
from routingplane.gateway.protocols.responses.errors import failure_events
from routingplane.gateway.protocols.signatures import tag_call, tag_thinking
from routingplane.gateway.protocols.sse import typed_event
from routingplane.gateway.protocols.tools import as_input

_UNFINISHED = {"limit": "max_output_tokens", "paused": "max_output_tokens", "blocked": "content_filter"}
# For each kind of part: the start of its item's id, the stem of its events, and the field of the last of them.
_KINDS = {
    Text: ("msg", "output_text", "text"),
    Refusal: ("msg", "refusal", "refusal"),
    Thinking: ("rs", "reasoning_summary_text", "text"),
    "function": ("fc", "function_call_arguments", "arguments"),
    "freeform": ("ctc", "custom_tool_call_input", "input"),
    "search": ("tsc", "", ""),
}


def _kind(part: AnswerPart) -> tuple[str, str, str]:
    return _KINDS[part.kind if isinstance(part, ToolCall) else type(part)]


def _item_id(part: AnswerPart) -> str:
    return f"{_kind(part)[0]}_{token_hex(12)}"


def _content(part: Text | Refusal | Thinking) -> Fields:
    if isinstance(part, Text):
        return {"type": "output_text", "text": part.text, "annotations": [], "logprobs": []}
    return (
        {"type": "refusal", "refusal": part.text}
        if isinstance(part, Refusal)
        else {"type": "summary_text", "text": part.text}
    )


def _call(call: ToolCall) -> Fields:
    if call.kind == "search":
        # Decoded, since a line break in it would end an event.
        arguments = opened_answer(join(as_input(call.arguments)))
        return {"type": "tool_search_call", "call_id": tag_call(call), "execution": "client", "arguments": arguments}
    kind, field = ("custom_tool_call", "input") if call.kind == "freeform" else ("function_call", "arguments")
    return present(type=kind, call_id=tag_call(call), name=call.name, namespace=call.namespace) | {
        field: call.arguments
    }


def _item(part: AnswerPart, item_id: str, *, whole: bool) -> Fields:
    status = "completed" if whole else "in_progress"
    if isinstance(part, ToolCall):
        return {"id": item_id, "status": status} | _call(part)
    if isinstance(part, Thinking):
        # Not every client sends the summary back, and Claude needs its exact words.
        tag = tag_thinking(part.seal, part.text if part.seal.data else "") if whole and part.seal else None
        return present(
            id=item_id, type="reasoning", summary=[_content(part)] if part.text else [], encrypted_content=tag
        )
    content = [_content(part)] if whole else []
    return {"id": item_id, "type": "message", "role": "assistant", "status": status, "content": content}


def _head(model: str) -> Fields:
    return {
        "id": f"resp_{token_hex(12)}",
        "object": "response",
        "created_at": int(time.time()),
        "model": model,
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "store": False,
        "usage": None,
    }


def _ending(answer: Answer, summary: Summary, items: list[Fields]) -> Fields:
    tokens, reason = summary.tokens, _UNFINISHED.get(answer.stop)
    return {
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": items,
        "usage": {
            "input_tokens": tokens.input,
            "input_tokens_details": {"cached_tokens": tokens.cache_read, "cache_write_tokens": tokens.cache_write},
            "output_tokens": tokens.output,
            "output_tokens_details": {"reasoning_tokens": summary.reasoning_tokens},
            "total_tokens": tokens.input + tokens.output,
        },
    }


def write_answer(answer: Answer, summary: Summary) -> bytes:
    items = [_item(part, _item_id(part), whole=True) for part in answer.parts]
    return join(_head(summary.model) | _ending(answer, summary, items))


class ResponsesWriter(StreamWriter):
    def start(self) -> None:
        self._head, self._sequence = _head(self.summary().model), 0
        self._items: list[Fields] = []
        self._send("created", {"response": self._head})
        self._send("in_progress", {"response": self._head})

    def _send(self, name: str, fields: Fields) -> None:
        self.out.append(typed_event({"type": f"response.{name}", "sequence_number": self._sequence} | fields))
        self._sequence += 1

    def open(self, part: AnswerPart) -> None:
        item_id, index, stem = _item_id(part), len(self._items), _kind(part)[1]
        self._at: Fields = {"item_id": item_id, "output_index": index}
        self._send("output_item.added", {"output_index": index, "item": _item(part, item_id, whole=False)})
        # Thinking may have no text, and then has no part.
        self._unopened = part if isinstance(part, Thinking) else None
        if isinstance(part, Thinking):
            self._at["summary_index"] = 0
        elif not isinstance(part, ToolCall):
            self._at["content_index"] = 0
            self._send("content_part.added", self._at | {"part": _content(part)})
        self._extra: Fields = {"logprobs": []} if isinstance(part, Text) else {}
        name = f"response.{stem}.delta"
        fields = join({"type": name} | self._at | self._extra)[:-1]
        self._opening = b'event: %b\ndata: %b,"delta":' % (name.encode(), fields) if stem else b""

    def add(self, piece: str) -> None:
        if self._unopened:
            self._send("reasoning_summary_part.added", self._at | {"part": _content(self._unopened)})
            self._unopened = None
        if self._opening:
            self.out.append(b'%b%b,"sequence_number":%d}\n\n' % (self._opening, join(piece), self._sequence))
            self._sequence += 1

    def close(self, part: AnswerPart) -> None:
        _, stem, field = _kind(part)
        if isinstance(part, ToolCall):
            if stem:
                self._send(f"{stem}.done", self._at | {"name": part.name, field: part.arguments})
        elif part.text:
            self._send(f"{stem}.done", self._at | self._extra | {field: part.text})
            holder = "reasoning_summary_part" if isinstance(part, Thinking) else "content_part"
            self._send(f"{holder}.done", self._at | {"part": _content(part)})
        self._items.append(_item(part, self._at["item_id"], whole=True))
        self._send("output_item.done", {"output_index": self._at["output_index"], "item": self._items[-1]})

    def end(self, answer: Answer) -> None:
        response = self._head | _ending(answer, self.summary(), self._items)
        self._send(response["status"], {"response": response})

    def fail(self, status: int, code: str, message: str) -> None:
        self.out.append(failure_events(error_object(status, code, message, None), self._head["id"], self._sequence))
