import pytest

from routingplane.gateway.protocols import BadAnswer
from routingplane.gateway.protocols.signatures import GEMINI_PLACEHOLDER
from routingplane.gateway.providers.transport import failure_of
from tests.routingplane.gateway.protocols.wire import HI, PNG, SCHEMA, TOOLS, answered, sent

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
INLINE = {"inlineData": {"mimeType": "image/png", "data": PNG}}
LOOP = {
    "messages": [
        *HI,
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": each, "name": "weather", "input": {}} for each in "ab"],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "b", "content": '{"$ref": "#/x"}', "is_error": True},
                {"type": "tool_result", "tool_use_id": "a", "content": [IMAGE]},
            ],
        },
    ]
}


def test_a_request_has_its_system_text_tools_and_options_in_their_places():
    choice = {"type": "function", "function": {"name": "weather"}}
    asked = {
        "messages": [{"role": "system", "content": "Be brief."}, *HI],
        "tools": TOOLS["chat"],
        "tool_choice": choice,
    }
    asked |= {"stream": True, "top_p": 0.5, "stop": list("abcdef"), "parallel_tool_calls": False}
    request = sent("chat", "gemini", asked, model="models/gemini-3-flash", limit=99)
    assert request.path == "/models/gemini-3-flash:streamGenerateContent?alt=sse"
    assert request.body == {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [{"role": "user", "parts": [{"text": "Hi"}]}],
        "tools": [{"functionDeclarations": [{"name": "weather", "parametersJsonSchema": SCHEMA}]}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["weather"]}},
        "generationConfig": {"maxOutputTokens": 99, "topP": 0.5, "stopSequences": list("abcde")},
    }
    assert set(request.dropped) == {"stop", "parallel_tool_calls"}


def test_anothers_first_call_gets_the_placeholder_and_results_follow_in_the_order_of_the_calls():
    _, calls, results = (turn["parts"] for turn in sent("messages", "gemini", LOOP)["contents"])
    assert [call.get("thoughtSignature") for call in calls] == [GEMINI_PLACEHOLDER, None]
    assert [result["functionResponse"] for result in results] == [
        {"id": "a", "name": "weather", "response": {"output": ""}, "parts": [INLINE]},
        {"id": "b", "name": "weather", "response": {"error": '{"$ref": "#/x"}'}},
    ]


def test_an_older_model_on_vertex_gets_no_signature_no_ids_and_its_images_beside_the_results():
    request = sent("messages", "gemini", LOOP, model="gemini-2.5-flash", quirks={"cloud": "vertex"})
    _, calls, results = (turn["parts"] for turn in request["contents"])
    assert (calls, results[2:]) == ([{"functionCall": {"name": "weather", "args": {}}}] * 2, [INLINE])


@pytest.mark.parametrize(
    ("model", "effort", "config"),
    [
        ("gemini-3-pro", "medium", {"thinkingLevel": "HIGH", "includeThoughts": True}),
        ("gemini-3-flash", "none", {"thinkingLevel": "MINIMAL"}),
        ("gemini-2.5-flash", "max", {"thinkingBudget": 24_576, "includeThoughts": True}),
        ("gemini-2.5-flash", "none", {"thinkingBudget": 0}),
        ("gemini-2.5-pro", "none", {"thinkingBudget": 128}),
    ],
)
def test_an_effort_becomes_a_level_or_a_budget_that_the_model_takes(model, effort, config):
    request = sent("chat", "gemini", {"reasoning_effort": effort}, model=model, effort="medium")
    assert request["generationConfig"] == {"thinkingConfig": config}


def test_an_answers_schema_has_neither_pattern_nor_all_of():
    schema = {"allOf": [SCHEMA, {"properties": {"zip": {"type": "string", "pattern": "^1"}}, "required": ["zip"]}]}
    asked = {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}}
    config = sent("chat", "gemini", asked)["generationConfig"]
    assert config["responseMimeType"] == "application/json"
    assert config["responseJsonSchema"] == {
        "type": "object",
        "properties": {"city": {"type": "string"}, "zip": {"type": "string", "description": '{"pattern":"^1"}'}},
        "required": ["zip"],
    }


@pytest.mark.parametrize(
    ("reason", "finish"),
    [("STOP", "stop"), ("MAX_TOKENS", "length"), ("IMAGE_SAFETY", "content_filter"), ("NEWER", "stop")],
)
def test_each_reason_to_stop_has_its_counterpart(reason, finish):
    answer = {"candidates": [{"content": {"parts": [{"text": "Hm"}]}, "finishReason": reason}]}
    assert answered("chat", "gemini", answer)["choices"][0]["finish_reason"] == finish


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        ({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "bad_output"),
        ([{"error": {"code": 429, "status": "RESOURCE_EXHAUSTED"}}], "rate_limited"),
        ({"usageMetadata": {"promptTokenCount": 9}}, "broken"),
    ],
)
def test_a_200_may_be_a_failure(answer, kind):
    with pytest.raises(BadAnswer) as trouble:
        answered("chat", "gemini", answer)
    assert failure_of(trouble.value, "").kind == kind
