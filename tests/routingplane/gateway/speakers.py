"""Answers in each provider's protocol, written by hand so that no translator of the gateway's has a part in them.

Each is 100 tokens in and 20 out, and says `text` or calls the tool `weather` for Oslo.
"""

import json

from routingplane.gateway.simulated.protocols import amazon_frame
from tests.routingplane.gateway.providers import DONE, USAGE, answers, chunk, completion, streams

OSLO = {"city": "Oslo"}
ARGUMENTS = json.dumps(OSLO)
COUNTS = {"input_tokens": 100, "output_tokens": 20}


def _named(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def _chat(text):
    call = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}
    finish, calls = ("stop", {}) if text else ("tool_calls", {"tool_calls": [call | {"index": 0}]})
    pieces = [chunk({"role": "assistant", "content": text, **calls}), chunk(finish=finish)]
    return completion(text, finish=finish, **calls), [*pieces, chunk(choices=[], usage=USAGE), DONE]


def _responses(text):
    part = {"type": "output_text", "text": text, "annotations": []}
    if text:
        item, empty = {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}, {"content": []}
    else:
        item = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "weather", "arguments": ARGUMENTS}
        empty = {"arguments": ""}
    item["status"], at = "completed", {"item_id": item["id"], "output_index": 0}
    whole = {"id": "resp_1", "object": "response", "created_at": 1, "model": "real-name", "status": "completed"}
    whole |= {"output": [item], "usage": COUNTS | {"total_tokens": 120}}
    content = [
        _named("response.content_part.added", **at, content_index=0, part=part | {"text": ""}),
        _named("response.output_text.delta", **at, content_index=0, delta=text, logprobs=[], sequence_number=3),
    ]
    return whole, [
        _named("response.created", response=whole | {"status": "in_progress", "output": [], "usage": None}),
        _named("response.output_item.added", output_index=0, item=item | empty),
        *(
            content
            if text
            else [_named("response.function_call_arguments.delta", **at, delta=ARGUMENTS, sequence_number=2)]
        ),
        _named("response.output_item.done", output_index=0, item=item),
        _named("response.completed", response=whole),
    ]


def _messages(text):
    block = {"type": "text", "text": text} if text else {"type": "tool_use", "id": "toolu_1", "name": "weather"}
    stop = {"stop_reason": "end_turn" if text else "tool_use", "stop_sequence": None}
    whole = {"id": "msg_1", "type": "message", "role": "assistant", "model": "real-name", "usage": COUNTS, **stop}
    delta = {"type": "text_delta", "text": text} if text else {"type": "input_json_delta", "partial_json": ARGUMENTS}
    opening = whole | {"content": [], "stop_reason": None, "usage": COUNTS | {"output_tokens": 1}}
    return whole | {"content": [block if text else block | {"input": OSLO}]}, [
        _named("message_start", message=opening),
        _named("content_block_start", index=0, content_block=block | ({"text": ""} if text else {"input": {}})),
        _named("content_block_delta", index=0, delta=delta),
        _named("content_block_stop", index=0),
        _named("message_delta", delta=stop, usage={"output_tokens": 20}),
        _named("message_stop"),
    ]


def _gemini(text):
    part = {"text": text} if text else {"functionCall": {"name": "weather", "args": OSLO}}
    whole = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 120},
        "modelVersion": "real-name",
    }
    return whole, [f"data: {json.dumps(whole)}\r\n\r\n".encode()]


def _converse(text):
    use, at = {"toolUseId": "tooluse_1", "name": "weather"}, {"contentBlockIndex": 0}
    block = {"text": text} if text else {"toolUse": use | {"input": OSLO}}
    stop = {"stopReason": "end_turn" if text else "tool_use"}
    usage = {"usage": {"inputTokens": 100, "outputTokens": 20, "totalTokens": 120}}
    return {"output": {"message": {"role": "assistant", "content": [block]}}} | stop | usage, [
        amazon_frame("messageStart", {"role": "assistant"}),
        *([] if text else [amazon_frame("contentBlockStart", at | {"start": {"toolUse": use}})]),
        amazon_frame("contentBlockDelta", at | {"delta": block if text else {"toolUse": {"input": ARGUMENTS}}}),
        amazon_frame("contentBlockStop", at),
        amazon_frame("messageStop", stop),
        amazon_frame("metadata", usage),
    ]


SPEAKERS = {"chat": _chat, "responses": _responses, "messages": _messages, "gemini": _gemini, "converse": _converse}


def speaks(protocol, text=None, before=None):
    """An act for `Provider.script`, which streams if asked to. `before` is a first block for Messages."""
    whole, pieces = SPEAKERS[protocol](text)
    if before:
        whole["content"].insert(0, before)
    kind = "application/vnd.amazon.eventstream" if protocol == "converse" else "text/event-stream"

    async def act(request):
        stream = "stream" in request.path or (await request.json()).get("stream")
        return await (streams(*pieces, kind=kind) if stream else answers(whole))(request)

    return act
