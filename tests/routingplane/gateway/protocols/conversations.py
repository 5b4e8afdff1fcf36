"""Seeded conversations, how each door spells them, and what a request in any protocol means.

A conversation is a list of steps: ("system", text), ("user", text), ("assistant", text), ("image", data),
("pdf", data), ("call", id, name, arguments) and ("result", id, text, images).
"""

import json
from typing import NamedTuple

from tests.routingplane.gateway.protocols.wire import PDF, PNG, SCHEMA

WORDS = [
    "Oslo",
    "sleet",
    'a "quote"',
    "back\\slash",
    "两行\n文字",
    "🌧",
    "{}",
    "data: [DONE]",
    "\u2028x",
    "null",
    "$ref",
]
IMAGE_URL, PDF_URL = f"data:image/png;base64,{PNG}", f"data:application/pdf;base64,{PDF}"


class Conversation(NamedTuple):
    steps: list
    tools: list
    # None, "auto", "required", or a tool's name.
    choice: str | None
    schema: dict | None


def conversation(draw):
    def text():
        return " ".join(draw.choices(WORDS, k=draw.randint(1, 4)))

    def some(*steps):
        return [step for step in steps if draw.random() < 0.4]

    tools = draw.sample(["weather", "read-file", "mcp__maps__route"], draw.randint(0, 3))
    steps = some(("system", text()))
    for turn in range(draw.randint(1, 3)):
        steps += [("assistant", text())] if turn else []
        steps += [("user", text()), *some(("image", PNG), ("pdf", PDF))]
        for loop in range(draw.randint(0, 2) if tools else 0):
            ids = [f"call_{turn}{loop}{number}" for number in range(draw.randint(1, 3))]
            steps += some(("assistant", text()))
            steps += [
                ("call", each, draw.choice(tools), dict(some(("city", text()), ("n", [1, None])))) for each in ids
            ]
            steps += [("result", each, text(), some(PNG)) for each in ids]
    choice = draw.choice([None, "auto", "required", *tools]) if tools else None
    schema = draw.choice([None, SCHEMA | {"required": ["city"], "additionalProperties": False}])
    return Conversation(steps, tools, choice, schema)


def _add(turns, role, block):
    if not turns or turns[-1]["role"] != role:
        turns.append({"role": role, "content": []})
    turns[-1]["content"].append(block)


def _present(**fields):
    return {name: value for name, value in fields.items() if value}


def as_chat(talk):
    turns, shown = [], []
    for kind, *rest in [*talk.steps, ("end",)]:
        # A tool message holds only text.
        while shown and kind != "result":
            _add(turns, "user", {"type": "image_url", "image_url": {"url": shown.pop()}})
        if kind == "call":
            if turns[-1]["role"] != "assistant":
                turns.append({"role": "assistant", "content": None})
            function = {"name": rest[1], "arguments": json.dumps(rest[2])}
            turns[-1].setdefault("tool_calls", []).append({"id": rest[0], "type": "function", "function": function})
        elif kind == "result":
            turns.append({"role": "tool", "tool_call_id": rest[0], "content": rest[1]})
            shown += [IMAGE_URL] * len(rest[2])
        elif kind == "image":
            _add(turns, "user", {"type": "image_url", "image_url": {"url": IMAGE_URL}})
        elif kind == "pdf":
            _add(turns, "user", {"type": "file", "file": {"filename": "a.pdf", "file_data": PDF_URL}})
        elif kind != "end":
            _add(turns, kind, {"type": "text", "text": rest[0]})
    return _present(
        messages=turns,
        tools=[{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in talk.tools],
        tool_choice={"type": "function", "function": {"name": talk.choice}}
        if talk.choice in talk.tools
        else talk.choice,
        response_format=talk.schema and {"type": "json_schema", "json_schema": {"name": "a", "schema": talk.schema}},
    )


def as_responses(talk):
    items, image = [], {"type": "input_image", "image_url": IMAGE_URL}
    for kind, *rest in talk.steps:
        if kind == "call":
            call = {"call_id": rest[0], "name": rest[1], "arguments": json.dumps(rest[2])}
            items.append({"type": "function_call"} | call)
        elif kind == "result":
            output = [{"type": "input_text", "text": rest[1]}, image] if rest[2] else rest[1]
            items.append({"type": "function_call_output", "call_id": rest[0], "output": output})
        elif kind in ("image", "pdf"):
            part = image if kind == "image" else {"type": "input_file", "filename": "a.pdf", "file_data": PDF_URL}
            items.append({"role": "user", "content": [part]})
        else:
            items.append({"role": kind, "content": rest[0]})
    return _present(
        input=items,
        tools=[{"type": "function", "name": name, "parameters": SCHEMA} for name in talk.tools],
        tool_choice={"type": "function", "name": talk.choice} if talk.choice in talk.tools else talk.choice,
        text=talk.schema and {"format": {"type": "json_schema", "name": "a", "schema": talk.schema}},
    )


def as_messages(talk):
    turns, system = [], None
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
    pdf = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF}}
    for kind, *rest in talk.steps:
        if kind == "system":
            system = rest[0]
        elif kind == "call":
            _add(turns, "assistant", {"type": "tool_use", "id": rest[0], "name": rest[1], "input": rest[2]})
        elif kind == "result":
            content = [{"type": "text", "text": rest[1]}, image] if rest[2] else rest[1]
            _add(turns, "user", {"type": "tool_result", "tool_use_id": rest[0], "content": content})
        elif kind in ("image", "pdf"):
            _add(turns, "user", image if kind == "image" else pdf)
        else:
            _add(turns, kind, {"type": "text", "text": rest[0]})
    choices = {None: None, "auto": {"type": "auto"}, "required": {"type": "any"}}
    return _present(
        max_tokens=2000,
        system=system,
        messages=turns,
        tools=[{"name": name, "input_schema": SCHEMA} for name in talk.tools],
        tool_choice=choices.get(talk.choice, {"type": "tool", "name": talk.choice}),
        output_config=talk.schema and {"format": {"type": "json_schema", "schema": talk.schema}},
    )


SPELLERS = {"chat": as_chat, "responses": as_responses, "messages": as_messages}


def _steps(role, node):
    """The steps in any protocol's turn or block, told by the fields that it has."""
    if isinstance(node, str):
        yield role, node
    elif isinstance(node, list):
        for each in node:
            yield from _steps(role, each)
    elif node is None:
        return
    elif inner := node.get("functionCall") or node.get("toolUse"):
        yield "call", inner.get("id") or inner["toolUseId"], inner["name"], inner.get("args", inner.get("input"))
    elif node.get("type") in ("function", "function_call", "tool_use"):
        inner = node.get("function", node)
        arguments = json.loads(inner["arguments"]) if "arguments" in inner else inner["input"]
        yield "call", node.get("call_id") or node["id"], inner["name"], arguments
    elif inner := node.get("functionResponse"):
        yield "result", inner["id"], inner["response"]["output"], [PNG] * len(inner.get("parts", ()))
    elif call := next(filter(None, map((inner := node.get("toolResult", node)).get, _CALL_FIELDS)), None):
        (_, text), *images = _steps(role, inner.get("content") or inner["output"])
        yield "result", call, text, [data for _, data in images]
    elif "role" in node:
        role = "assistant" if node["role"] == "model" else node["role"]
        yield from _steps(role, [node.get("content"), node.get("parts"), node.get("tool_calls")])
    elif "text" in node:
        yield role, node["text"]
    else:
        (step,) = [(kind, data) for kind, data in (("image", PNG), ("pdf", PDF)) if data in json.dumps(node)]
        yield step


_CALL_FIELDS = ("tool_call_id", "tool_use_id", "call_id", "toolUseId")


def steps_of(body):
    system = body.get("system") or body.get("instructions") or body.get("systemInstruction", {}).get("parts")
    return list(_steps("system", [system, body.get("messages") or body.get("input") or body["contents"]]))


def with_images_after_results(steps):
    """As chat must have them."""
    moved, shown = [], []
    for step in steps:
        if step[0] == "result":
            moved.append((*step[:3], []))
            shown += [("image", data) for data in step[3]]
        else:
            moved += [*shown, step]
            shown = []
    return moved + shown
