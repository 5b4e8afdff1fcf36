"""A request on its way to a provider of the caller's own protocol. What need not change stays undecoded."""

import re
from typing import Any

import msgspec
from msgspec import Raw

from routingplane.gateway.protocols.fields import Fields, join, opened, read_json
from routingplane.gateway.protocols.incoming import Incoming
from routingplane.gateway.protocols.neutral import Lifetime, label
from routingplane.gateway.protocols.pairing import id_pattern
from routingplane.gateway.protocols.reading import hosted_name
from routingplane.gateway.protocols.signatures import unwanted
from routingplane.gateway.protocols.target import Outgoing, Target

_ENTRIES = msgspec.json.Decoder(list[Raw])
_ESSENTIAL = frozenset(("model", "messages", "input", "stream"))


class _Typed(msgspec.Struct):
    type: str | None = None
    name: Any = None


_TYPED = msgspec.json.Decoder(_Typed)


def entries(value: Any) -> list[Any]:
    """A list that can be changed, whose entries may still be undecoded."""
    return read_json(value, _ENTRIES) if isinstance(value, Raw) else value


def droppable(target: Target) -> frozenset[str]:
    return target.drop - _ESSENTIAL if target.drop else target.drop


class Forward:
    def __init__(self, incoming: Incoming, target: Target) -> None:
        self.incoming, self.request, self.target, self.quirks = incoming, incoming.request, target, target.quirks
        self.body: Fields = incoming.fields | {"model": target.model}
        self.dropped: list[str] = []
        self.unwanted = unwanted(self.request, target) if self.request.signatures else set()
        self.cache: Lifetime | None = None if incoming.has_cache_marks else target.cache
        if target.drop:
            self._drop_hosted_tools()

    def needs_repair(self, call_id: re.Pattern[str]) -> bool:
        if self.request.tagged or self.unwanted or self.incoming.unpaired:
            return True
        return not all(map(id_pattern(call_id, self.quirks).fullmatch, self.incoming.call_ids))

    def remove(self, name: str) -> None:
        if self.body.pop(name, None) is not None and name in self.incoming.fields:
            self.dropped.append(name)

    def _drop_hosted_tools(self) -> None:
        if not (names := self.target.drop.intersection(self.request.features)):
            return
        for field, feature in (("web_search_options", "web_search"), ("mcp_servers", "mcp")):
            if feature in names:
                self.remove(field)
        if not self.incoming.tools or "tools" not in self.body or not opened(self.body["tools"]):
            return
        tools = [(tool, read_json(tool, _TYPED)) for tool in entries(self.body["tools"])]
        gone = [(name, head.name) for _, head in tools if (name := label(hosted_name(head.type or ""))) in names]
        self.dropped += [name for name, _ in gone]
        self.body["tools"] = [tool for tool, head in tools if label(hosted_name(head.type or "")) not in names]
        choice = opened(self.body.get("tool_choice"))
        if isinstance(choice, dict) and (
            hosted_name(str(choice.get("type"))) in names or choice.get("name", "") in [name for _, name in gone]
        ):
            self.remove("tool_choice")
        if not self.body["tools"]:
            for name in ("tools", "tool_choice", "parallel_tool_calls"):
                self.body.pop(name, None)

    def finish(self, path: str, headers: dict[str, str] | None = None) -> Outgoing:
        for name in sorted(droppable(self.target)):
            self.remove(name)
        unsure = bool(self.request.signatures) and not self.unwanted.issuperset(self.request.signatures)
        dropped = tuple(dict.fromkeys(map(label, self.dropped))) if self.dropped else ()
        return Outgoing(path, join(self.body), headers or {}, dropped, unsure)
