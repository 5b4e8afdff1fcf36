"""OpenAPI from the very structs that parse and render, so that the two cannot drift apart."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from django.utils.text import slugify
from drf_spectacular.utils import OpenApiParameter, extend_schema

F = TypeVar("F", bound=Callable[..., Any])
_REFERENCE = "#/components/schemas/{name}"
_shapes: list[Any] = []


class Fault(msgspec.Struct):
    code: str
    message: str
    param: str | None


class Error(msgspec.Struct):
    error: Fault


def schema_of(shape: Any) -> dict[str, Any]:
    """A marker that `add_components` replaces, once all shapes are known and their names can be kept apart."""
    if isinstance(shape, tuple):
        return {"anyOf": [schema_of(each) for each in shape]}
    if shape not in _shapes:
        _shapes.append(shape)
    return {"x-shape": _shapes.index(shape)}


def documented(
    summary: str,
    tag: str,
    answers: Mapping[int, Any],
    *,
    body: Any = None,
    query: type[msgspec.Struct] | None = None,
    headers: Sequence[str] = (),
    errors: Sequence[int] = (),
    public: bool = False,
) -> Callable[[F], F]:
    refusals = (*errors, 413, *(() if public else (400, 401, 403, 429, 503)))
    shapes = dict(sorted({**dict.fromkeys(refusals, Error), **answers}.items()))
    parameters = [OpenApiParameter(name, {"type": "string"}, "header") for name in headers]
    for field in msgspec.structs.fields(query) if query else ():
        parameters.append(OpenApiParameter(field.name, schema_of(field.type), "query"))
    return extend_schema(
        operation_id=slugify(summary),
        summary=summary,
        tags=[tag],
        request={"application/json": schema_of(body)} if body else None,
        responses={(status, "application/json"): shape and schema_of(shape) for status, shape in shapes.items()},
        parameters=parameters,
        auth=[] if public else [{"key": []}],  # type: ignore[list-item]
    )


def add_components(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    schemas, components = msgspec.json.schema_components(_shapes, ref_template=_REFERENCE)

    def fill(node: Any) -> Any:
        if isinstance(node, list):
            return [fill(each) for each in node]
        if not isinstance(node, dict):
            return node
        if "x-shape" in node:
            return schemas[node["x-shape"]]
        filled = {key: fill(value) for key, value in node.items()}
        if filled.get("in") == "query":
            # A query has no null: leaving the parameter out says that.
            options = [each for each in filled["schema"].get("anyOf", ()) if each != {"type": "null"}]
            filled["schema"] = options[0] if len(options) == 1 else filled["schema"]
        return filled

    result["paths"] = fill(result["paths"])
    result["components"] = {"schemas": components, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}}
    return result
