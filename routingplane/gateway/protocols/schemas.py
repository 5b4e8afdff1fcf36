"""JSON schemas, changed only as far as a provider requires."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw

from routingplane.gateway.protocols.fields import Fields, join, opened, read_fields

NO_ARGUMENTS = Raw(b'{"type":"object","properties":{}}')
# A larger schema is sent as it is: decoding takes many times its size in memory.
_LARGEST = 1 << 20
_OBJECT = Raw(b'"object"')
_COMBINED = ("allOf", "anyOf", "oneOf")
_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "maxItems", "uniqueItems", "minProperties", "maxProperties"),
)


def _typed(value: Any, kind: type) -> Any:
    return value if isinstance(value, kind) else kind()


def _nodes(schema: Fields) -> Iterator[Fields]:
    """A schema and all those inside it."""
    waiting: list[Any] = [schema]
    while waiting:
        if isinstance(node := waiting.pop(), dict):
            yield node
            for name in ("properties", "$defs", "definitions"):
                waiting += _typed(node.get(name), dict).values()
            for name in (*_COMBINED, "prefixItems"):
                waiting += _typed(node.get(name), list)
            waiting.append(node.get("items"))


def _resolved(root: Fields, node: Any) -> Fields:
    node = _typed(node, dict)
    if len(steps := _typed(node.get("$ref"), str).split("/")) == 3 and steps[0] == "#":
        return _typed(_typed(root.get(steps[1]), dict).get(steps[2]), dict)
    return node


def _required(node: Fields) -> list[str]:
    return [name for name in _typed(node.get("required"), list) if isinstance(name, str)]


def _merge(root: Fields, node: Fields, keyword: str) -> None:
    """Make one object of a node's branches. Of alternatives, only what they all require stays required."""
    branches = list(
        {id(each): each for each in (_resolved(root, one) for one in _typed(node.pop(keyword), list))}.values()
    )
    forms: dict[str, dict[bytes, Any]] = {}
    for branch in branches:
        for name, schema in _typed(branch.get("properties"), dict).items():
            forms.setdefault(name, {})[join(schema)] = schema
    merged = {
        name: each[0] if len(each := list(found.values())) == 1 else {"anyOf": each} for name, found in forms.items()
    }
    node["properties"] = merged | _typed(node.get("properties"), dict)
    named = [name for branch in branches for name in _required(branch)]
    if keyword != "allOf" and branches:
        shared = set.intersection(*(set(_required(branch)) for branch in branches))
        named = [name for name in named if name in shared]
    node["required"] = list(dict.fromkeys(_required(node) + named))


def _is_object(node: Fields) -> bool:
    return node.get("type") == "object" or "properties" in node


def _describe(node: Fields, keywords: list[str]) -> None:
    """Move keywords that the provider refuses to the description, where the model still sees them."""
    if moved := {name: node.pop(name) for name in keywords if name in node}:
        node["description"] = f"{_typed(node.get('description'), str)} {join(moved).decode()}".lstrip()


def as_object(schema: Raw | None) -> Raw:
    """A tool's schema as a plain object: providers refuse any other type, and alternatives, at its root."""
    if schema is None:
        return NO_ARGUMENTS
    if len(schema) > _LARGEST:
        return schema
    top = read_fields(schema, "tools")
    if top.get("type") == _OBJECT and "properties" in top and not any(name in top for name in _COMBINED):
        return schema
    root = opened(schema)
    for keyword in _COMBINED:
        if keyword in root:
            _merge(root, root, keyword)
    if "$ref" in root:
        root = {name: value for name, value in (_resolved(root, root) | root).items() if name != "$ref"}
    return Raw(join(root | {"type": "object", "properties": _typed(root.get("properties"), dict)}))


def suits_openai_strictly(schema: Raw) -> bool:
    """OpenAI's strict mode wants every object closed, and every property required."""
    return len(schema) <= _LARGEST and all(
        "oneOf" not in node
        and "allOf" not in node
        and (
            not _is_object(node)
            or (
                node.get("additionalProperties") is False
                and set(_required(node)) >= set(_typed(node.get("properties"), dict))
            )
        )
        for node in _nodes(opened(schema))
    )


def for_claude(schema: Raw) -> Raw:
    """Claude enforces only schemas whose objects are closed and whose values have no bounds."""
    if len(schema) > _LARGEST:
        return schema
    for node in _nodes(root := opened(schema)):
        if _is_object(node):
            node["additionalProperties"] = False
        if "oneOf" in node:
            node["anyOf"] = node.pop("oneOf")
        _describe(node, [*_BOUNDS, *(["minItems"] if node.get("minItems") not in (0, 1) else [])])
    return Raw(join(root))


def for_gemini(schema: Raw) -> Raw:
    """Gemini's schema for an answer has neither `pattern` nor `allOf`."""
    if len(schema) > _LARGEST:
        return schema
    # Listed first, since merging moves the nodes below.
    for node in list(_nodes(root := opened(schema))):
        if branches := _typed(node.pop("allOf", None), list):
            node |= {"anyOf": branches} if len(branches) == 1 else _joined(root, branches)
        _describe(node, ["pattern"])
    return Raw(join(root))


def _joined(root: Fields, branches: list[Any]) -> Fields:
    """Inline branches become one object. Of references, which may be recursive, any one will have to do."""
    if any("$ref" in _typed(branch, dict) for branch in branches):
        return {"anyOf": branches}
    node: Fields = {"allOf": branches, "type": "object"}
    _merge(root, node, "allOf")
    return node
