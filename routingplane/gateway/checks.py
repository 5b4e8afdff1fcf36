"""Whether an answer is plainly not what was asked for, so that a stronger model should be tried."""

import json
from collections.abc import Iterator
from typing import Any

import re2
from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from routingplane.gateway.fields import Fields
from routingplane.gateway.replies import Function, Message, Outcome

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


def _asked(fields: Fields, name: str) -> Any:
    return json.loads(bytes(fields[name]), object_hook=_defused) if name in fields else None


def _listed(fields: Fields, name: str) -> list[Any]:
    return value if isinstance(value := _asked(fields, name), list) else []


def _part(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _unfit(text: Any, schema: Any) -> bool:
    try:
        return _breaks(json.loads(text) if isinstance(text, str) else text, schema or {"type": "object"})
    except (ValueError, RecursionError):
        return True


def _bad_call(call: Function, fields: Fields) -> bool:
    functions = [_part(tool, "function") for tool in _listed(fields, "tools")]
    for function in functions + _listed(fields, "functions"):
        if _part(function, "name") == call.name:
            return _unfit(call.arguments or "{}", _part(function, "parameters"))
    return True


def _flaw(message: Message, fields: Fields) -> str | None:
    if message.tool_calls or message.function_call:
        return "broke_tool_schema" if any(_bad_call(call, fields) for call in message.calls()) else None
    if message.refusal or message.audio or message.images:
        return None
    if not str(message.content or "").strip():
        return "empty_answer"
    tool_choice = _asked(fields, "tool_choice")
    if tool_choice == "required" or _part(tool_choice, "type") == "function":
        return "broke_tool_schema"
    wanted = _asked(fields, "response_format")
    if _part(wanted, "type") in ("json_object", "json_schema") and isinstance(message.content, str):
        return "broke_json_schema" if _unfit(message.content, _part(_part(wanted, "json_schema"), "schema")) else None
    return None


def flaw_in(outcomes: list[Outcome], fields: Fields) -> str | None:
    """`empty_answer`, `broke_json_schema` or `broke_tool_schema`; None if any of the choices will do."""
    # What a filter withheld, a stronger model is not asked to supply.
    flaws = [
        None if outcome.finish_reason == "content_filter" else _flaw(outcome.message or Message(), fields)
        for outcome in outcomes
    ]
    return None if None in flaws else next(iter(flaws), "empty_answer")
