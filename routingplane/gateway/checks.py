"""Whether an answer is plainly not what was asked for, so that a stronger model should be tried."""

import json
from collections.abc import Iterator
from typing import Any

import re2
from jsonschema import Draft202012Validator, ValidationError, validators
from msgspec import Raw
from referencing import Registry

from routingplane.gateway.protocols import Answer, Request, ToolCall

MAX_REFERENCES = 20_000


class _TooCostly(Exception):
    pass


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[ValidationError]:
    options = re2.Options()
    options.log_errors = False
    if isinstance(instance, str) and not re2.search(pattern, instance, options):
        yield ValidationError("The text does not match the pattern.")


def _breaks(value: Any, schema: Any) -> bool:
    """A schema is the caller's input: it may fetch nothing, and may not run for long."""
    followed = 0

    def reference(*arguments: Any) -> Any:
        nonlocal followed
        if (followed := followed + 1) > MAX_REFERENCES:
            raise _TooCostly
        return Draft202012Validator.VALIDATORS["$ref"](*arguments)

    checker = validators.extend(
        Draft202012Validator, {"pattern": _pattern, "$ref": reference, "$dynamicRef": reference}
    )
    try:
        return not checker(schema, registry=Registry()).is_valid(value)
    except Exception:
        # A schema that cannot be applied is not the model's fault, and the library has no one error for it.
        return False


def _defused(schema: dict[str, Any]) -> dict[str, Any]:
    """Without the keywords that would bring Python's backtracking patterns back in."""
    if isinstance(schema.get("$schema"), str):
        del schema["$schema"]
    if schema.pop("patternProperties", None):
        schema.pop("additionalProperties", None)
    return schema


def _unfit(text: str, schema: Raw | None) -> bool:
    try:
        wanted = schema and json.loads(bytes(schema), object_hook=_defused)
        return _breaks(json.loads(text), wanted or {"type": "object"})
    except (ValueError, RecursionError):
        return True


def _bad_call(call: ToolCall, request: Request) -> bool:
    for tool in request.tools:
        if (tool.name, tool.namespace) == (call.name, call.namespace):
            return tool.kind == "function" and _unfit(call.arguments or "{}", tool.schema)
    # Some tools that the caller runs, such as Anthropic's `bash`, have a schema that only their vendor knows.
    return not request.features


def _flaw(answer: Answer, request: Request) -> str | None:
    # What a filter withheld, a stronger model is not asked to supply.
    if answer.stop in ("blocked", "paused"):
        return None
    if calls := answer.calls:
        return "broke_tool_schema" if any(_bad_call(call, request) for call in calls) else None
    if answer.refusal or answer.opaque:
        return None
    if not answer.text.strip():
        return "empty_answer"
    if request.choice and request.choice.mode == "required":
        return "broke_tool_schema"
    return "broke_json_schema" if request.format and _unfit(answer.text, request.format.schema) else None


def flaw_in(answers: list[Answer], request: Request) -> str | None:
    """`empty_answer`, `broke_json_schema` or `broke_tool_schema`; None if any of the choices will do."""
    flaws = [_flaw(answer, request) for answer in answers]
    return None if None in flaws else flaws[0]
