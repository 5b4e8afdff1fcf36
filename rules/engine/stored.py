"""Reads a document that was stored, perhaps by a newer release: fields that this one does not know are left out."""

from typing import Any

import msgspec
from msgspec import inspect

from rules.engine.document import Document


def read_stored(text: str) -> Document:
    try:
        return msgspec.json.decode(text, type=Document)
    except msgspec.ValidationError:
        return msgspec.convert(_known(msgspec.json.decode(text), inspect.type_info(Document)), Document)


def _known(value: Any, kind: inspect.Type) -> Any:
    for option in kind.types if isinstance(kind, inspect.UnionType) else (kind,):
        if isinstance(option, inspect.StructType) and isinstance(value, dict):
            fields = {field.encode_name: field.type for field in option.fields}
            return {key: _known(each, fields[key]) for key, each in value.items() if key in fields}
        if isinstance(option, inspect.DictType) and isinstance(value, dict):
            return {key: _known(each, option.value_type) for key, each in value.items()}
        if isinstance(option, inspect.ListType) and isinstance(value, list):
            return [_known(each, option.item_type) for each in value]
    return value
