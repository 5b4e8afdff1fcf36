"""Every kind of tool as a plain function, which is all that each protocol has; and the way back for its calls."""

import re
from hashlib import sha256

import msgspec
from msgspec import Raw

from routingplane.gateway.protocols.fields import UNREADABLE, join, present, split
from routingplane.gateway.protocols.neutral import Tool, ToolCall

NAME_64 = re.compile(r"[\w-]{1,64}", re.ASCII)
_UNSAFE = re.compile(r"[^\w-]", re.ASCII)
_NOTHING = Raw(b"{}")


class _Freeform(msgspec.Struct):
    input: str


_FREEFORM = msgspec.json.Decoder(_Freeform)


def flat_name(name: str, namespace: str | None, pattern: re.Pattern[str]) -> str:
    whole = f"{namespace}__{name}" if namespace else name
    if pattern.fullmatch(whole):
        return whole
    # The end of a long name says most: the start is often that of a server.
    short = f"{_UNSAFE.sub('_', whole[-54:])}_{sha256(whole.encode()).hexdigest()[:8]}"
    return short if pattern.fullmatch(short) else f"_{short}"


def as_function(tool: Tool, pattern: re.Pattern[str]) -> Tool:
    name, schema = flat_name(tool.name, tool.namespace, pattern), tool.schema
    if tool.kind == "freeform":
        text = present(type="string", description=tool.grammar)
        schema = Raw(join({"type": "object", "properties": {"input": text}, "required": ["input"]}))
    return Tool(name, tool.description, schema, tool.strict, mark=tool.mark)


def arguments_of(call: ToolCall) -> str:
    return join({"input": call.arguments}).decode() if call.kind == "freeform" else call.arguments or "{}"


def freeform_input(arguments: str) -> str:
    """A model that has ignored the wrapping has given the text itself."""
    try:
        return _FREEFORM.decode(arguments).input
    except UNREADABLE:
        return arguments


def is_whole(arguments: str) -> bool:
    try:
        split(arguments)
    except UNREADABLE:
        return False
    return True


def as_input(arguments: str) -> Raw:
    """Arguments as the object that Messages, Gemini and Converse require. Broken ones are kept inside one."""
    if is_whole(arguments):
        return Raw(arguments)
    return _NOTHING if arguments.strip() in ("", "null") else Raw(join({"arguments": arguments}))


def by_flat_name(tools: list[Tool], pattern: re.Pattern[str]) -> dict[str, Tool]:
    """A tool is also found by its own name, which its description may have led the model to use."""
    return {tool.name: tool for tool in tools} | {flat_name(tool.name, tool.namespace, pattern): tool for tool in tools}
