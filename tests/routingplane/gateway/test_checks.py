import json

import pytest

from routingplane.gateway.checks import flaw_in
from routingplane.gateway.protocols import Target, open_reply, read_request
from tests.routingplane.gateway.conftest import HI
from tests.routingplane.gateway.providers import Provider, completion

CITY = {"type": "object", "properties": {"city": {"type": "string", "pattern": "^[A-Z]"}}, "required": ["city"]}
TOOLS = {"tools": [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]}


def shaped(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "s", "schema": schema}}}


def calling(name, arguments):
    return completion(None, tool_calls=[{"function": {"name": name, "arguments": arguments}}])


def flaw(answer, asked):
    incoming = read_request("chat", json.dumps({"messages": HI, **asked}).encode(), {})
    reply = open_reply(incoming, Target("chat", "m"))
    reply.whole(json.dumps(answer).encode())
    return flaw_in(reply.answers, incoming.request)


@pytest.mark.parametrize(
    ("answer", "asked", "expected"),
    [
        (completion("Hello"), {}, None),
        (completion(" \n"), {}, "empty_answer"),
        (completion(None, refusal="No."), shaped(CITY), None),
        (completion(None, finish="content_filter"), {}, None),
        (completion('{"city": "Oslo"}'), shaped(CITY), None),
        (completion('{"city": "oslo"}'), shaped(CITY), "broke_json_schema"),
        (completion('{"city": '), shaped(CITY), "broke_json_schema"),
        (completion("[]"), {"response_format": {"type": "json_object"}}, "broke_json_schema"),
        (completion('{"a": 1}'), shaped({"$defs": {"c": CITY}, "$ref": "#/$defs/c"}), "broke_json_schema"),
        (calling("weather", '{"city": "Oslo"}'), TOOLS, None),
        (calling("weather", "{}"), TOOLS, "broke_tool_schema"),
        (calling("invented", '{"city": "Oslo"}'), TOOLS, "broke_tool_schema"),
        (completion("Sunny"), TOOLS, None),
        (completion("Sunny"), TOOLS | {"tool_choice": "required"}, "broke_tool_schema"),
    ],
)
def test_an_answer_is_held_to_what_was_asked(answer, asked, expected):
    assert flaw(answer, asked) == expected


def test_a_schema_that_cannot_be_applied_is_not_the_models_fault():
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)} | {"d60": {}}
    for schema in ({"type": 7}, {"$ref": "#"}, {"$defs": doubling, "$ref": "#/$defs/d0"}):
        assert flaw(completion("{}"), shaped(schema)) is None


def test_a_schemas_address_is_not_fetched():
    with Provider() as provider:
        assert flaw(completion("{}"), shaped({"$ref": provider.url})) is None
        assert provider.received == []
