"""What the readers of callers' requests share."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw

from routingplane.core.errors import Invalid
from routingplane.gateway.protocols.fields import NULL, UNREADABLE, Fields, is_empty
from routingplane.gateway.protocols.neutral import Mark, Request

Name = Annotated[str, Meta(min_length=1, max_length=1024)]
MAX_STOP = 1 << 16
_STOP = msgspec.json.Decoder(str | list[str] | None)
_VERSION = re.compile(r"(_preview)?(_\d{8}|_\d{4}_\d\d_\d\d)?$")


class Breakpoint(msgspec.Struct, gc=False):
    """OpenAI's cache mark."""

    ttl: str | None = None

    def mark(self) -> Mark:
        return Mark("ephemeral", "1h" if self.ttl == "12h" else None)


def names(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


def hosted_name(kind: str) -> str:
    """A hosted tool's type without its vendor or version: the name by which a provider's `drop` knows it."""
    name = _VERSION.sub("", kind[:100].rpartition(":")[2], count=1)
    return "mcp" if name == "mcp_toolset" else name


def read_stop(request: Request, fields: Fields, name: str) -> None:
    if (raw := fields.get(name)) is None:
        return
    if len(raw) > MAX_STOP:
        raise Invalid(f"`{name}` is larger than the limit of 64 KiB.", name)
    try:
        stop = _STOP.decode(raw)
    except UNREADABLE:
        raise Invalid(f"`{name}` must be text or a list of texts.", name) from None
    if stop:
        request.options["stop"] = [stop] if isinstance(stop, str) else stop


def sort_fields(
    request: Request, fields: Fields, read: frozenset[str], options: frozenset[str], features: Mapping[str, str]
) -> None:
    """Each top-level field that is not `read` is an option, a feature, or a hint that no translation keeps."""
    for name in fields:
        if name in read or is_empty(fields[name]):
            continue
        if name in options:
            request.options[name] = fields[name]
        elif name in features:
            request.require(features[name])
        else:
            request.leave_out(name)


def schema_of(raw: Raw) -> Raw | None:
    return None if raw == NULL else raw


def needed(value: Any, name: str) -> None:
    """For a struct's own check of a field that only some of its kinds require."""
    if value is None:
        raise ValueError(f"`{name}` is required here")
