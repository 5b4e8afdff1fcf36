"""A neutral request, put in the order and under the names that one provider takes. Each writer starts from this."""

import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from routingplane.gateway.protocols.fields import Fields
from routingplane.gateway.protocols.neutral import (
    Lifetime,
    Mark,
    Media,
    Part,
    Request,
    Role,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
    Turn,
)
from routingplane.gateway.protocols.pairing import GO_ON, NO_RESULT, NO_TEXT, Pairing, Slot, id_pattern
from routingplane.gateway.protocols.target import Target
from routingplane.gateway.protocols.tools import arguments_of, as_function, flat_name

SAMPLING = ("temperature", "top_p", "top_k")


class Form(NamedTuple):
    """What a protocol takes as a call's id and a tool's name, and whether system text may come in mid conversation."""

    call_id: re.Pattern[str]
    tool_name: re.Pattern[str]
    system_turns: bool
    keeps_name: Callable[[Media], bool] = lambda document: True


class Draft:
    """No text in it is blank, no two turns in a row have one role, and the results of a turn's calls open the next."""

    def __init__(
        self, request: Request, target: Target, form: Form, *, stream: bool, options: Fields, plain: bool
    ) -> None:
        """`plain` says that the request has no media and no blank text, which saves looking at each part."""
        self._plain = plain
        self.request, self.target, self.quirks, self.stream = request, target, target.quirks, stream
        self._form, self._maker = form, None if target.without_unknown else target.maker
        # The options that no writer has taken yet. Those that remain are dropped.
        self.options = options
        self.dropped: list[str] = [] if all(map(form.keeps_name, request.named)) else ["filename"]
        self.signed = False
        # The lifetime of the marks that the writer is to add.
        self.cache: Lifetime | None = None
        self.system: list[Text] = []
        self.turns: list[Turn] = []
        self._known = {(tool.namespace, tool.name) for tool in request.tools}
        self._flat_name = cache(partial(flat_name, pattern=form.tool_name))
        self.tools, self.choice = self._offer()
        self._arrange()

    def take(self, names: Mapping[str, str]) -> Fields:
        """The options that the provider has a place for, under its own names."""
        return {theirs: self.options.pop(ours) for ours, theirs in names.items() if ours in self.options}

    def refuse(self, *names: str) -> None:
        self.dropped += [name for name in names if self.options.pop(name, None) is not None]

    def keep_stops(self, most: int) -> None:
        if len(stop := self.options.get("stop", ())) > most:
            self.options["stop"] = stop[:most]
            self.dropped.append("stop")

    def refuse_blank_stops(self) -> None:
        """Claude refuses a stop sequence that is only white space."""
        if not all(each.strip() for each in self.options.get("stop", ())):
            self.dropped.append("stop")
            if kept := [each for each in self.options.pop("stop") if each.strip()]:
                self.options["stop"] = kept

    def start_with_user(self) -> None:
        if not self.turns or self.turns[0].role != "user":
            self.turns.insert(0, Turn("user", [Text(NO_TEXT)]))

    def end_for_claude(self) -> None:
        """Newer models do not go on from their own turn, and the others not from one that ends in a space."""
        if (last := self.turns[-1]).role != "assistant":
            return
        if self.quirks.refuses_prefill:
            self.turns.append(Turn("user", [Text(GO_ON)]))
        elif isinstance(part := last.parts[-1], Text):
            last.parts[-1] = Text(part.text.rstrip(), part.mark)

    def _offer(self) -> tuple[list[Tool], ToolChoice | None]:
        choice, pattern = self.request.choice, self._form.tool_name
        tools = [] if "tools" in self.target.drop else self.request.tools
        if choice and choice.allowed is not None:
            tools = [tool for tool in tools if tool.name in choice.allowed or tool.namespace in choice.allowed]
        if choice and choice.name:
            namespace = next((tool.namespace for tool in tools if tool.name == choice.name), None)
            choice = ToolChoice("required", flat_name(choice.name, namespace, pattern))
        # A tool that was deferred and then found is listed twice.
        offered = {function.name: function for function in (as_function(tool, pattern) for tool in tools)}
        return list(offered.values()), choice if offered and "tool_choice" not in self.target.drop else None

    def _carried(self, part: Text | Media) -> bool:
        if isinstance(part, Text):
            return bool(part.text) and not part.text.isspace()
        return not part.feature or self.target.protocol in self.request.features.get(part.feature, ())

    def _call(self, call: ToolCall, call_id: str) -> ToolCall:
        namespace = call.namespace
        if namespace and (namespace, call.name) not in self._known and (None, call.name) in self._known:
            namespace = None
        seal = call.seal if call.seal and call.seal.maker == self._maker else None
        self.signed |= seal is not None
        name = self._flat_name(call.name, namespace)
        return ToolCall(call_id, name, arguments_of(call), seal=seal, mark=call.mark)

    def _arrange(self) -> None:
        pairing = Pairing[ToolResult](id_pattern(self._form.call_id, self.quirks), unique=True)
        results: list[tuple[Turn, list[Slot[ToolResult]]]] = []

        def end_calls() -> None:
            if slots := pairing.end_turn():
                self.turns.append(turn := Turn("user", []))
                results.append((turn, slots))

        for turn in self.request.turns:
            if turn.role != "assistant" and turn.parts:
                end_calls()
            parts: list[Part] = []
            for part in turn.parts:
                if type(part) is ToolCall:
                    parts.append(self._call(part, pairing.call(part.id)))
                elif type(part) is ToolResult:
                    kept = part.parts if self._plain else list(filter(self._carried, part.parts))
                    if slot := pairing.slot_for(part.id):
                        slot.result = ToolResult(slot.id, kept, part.failed, part.mark or _last_mark(kept))
                    else:
                        parts += kept
                elif type(part) is Thinking:
                    if part.seal and part.seal.data and part.seal.maker == self._maker:
                        parts.append(part)
                        self.signed = True
                elif self._plain or self._carried(part):
                    parts.append(part)
            if parts:
                self._add(turn.role, parts)
        end_calls()
        for turn, slots in results:
            turn.parts[:0] = map(_result_of, slots)
        if not self.turns and not (self.system and self._form.system_turns):
            self.start_with_user()

    def _add(self, role: Role, parts: list[Part]) -> None:
        if role != "user" and not self._plain and Media in map(type, parts):
            # Only a user may show media.
            media: list[Part] = [part for part in parts if isinstance(part, Media)]
            self._add(role, [part for part in parts if not isinstance(part, Media)])
            if role == "system":
                self._add("user", media)
            else:
                self.dropped.append("assistant_media")
            return
        if role == "system" and not self.turns:
            self.system += [part for part in parts if isinstance(part, Text)]
            return
        # Later system text stays in its place: at the front it would change the opening, and miss the cache.
        role = "user" if role == "system" and not self._form.system_turns else role
        if self.turns and self.turns[-1].role == role:
            self.turns[-1].parts += parts
        elif parts and (type(parts[-1]) is not Thinking or set(map(type, parts)) != {Thinking}):
            self.turns.append(Turn(role, parts))

    def place_marks(self) -> None:
        """Give the caller's mark for the last block to that block, and keep the last four, as providers allow."""
        if self.request.mark and self.turns:
            parts = self.turns[-1].parts
            if not isinstance(last := parts[-1], Thinking) and not last.mark:
                parts[-1] = replace(last, mark=self.request.mark)
        lists: list[list[Any]] = [self.tools, self.system, *(turn.parts for turn in self.turns)]
        marked = [(each, at) for each in lists for at, part in enumerate(each) if getattr(part, "mark", None)]
        for each, at in marked[:-4]:
            each[at] = replace(each[at], mark=None)


def _result_of(slot: Slot[ToolResult]) -> ToolResult:
    return slot.result or ToolResult(slot.id, [Text(NO_RESULT)])


def _last_mark(parts: list[Text | Media]) -> Mark | None:
    for part in reversed(parts):
        if part.mark:
            return part.mark
    return None


def result_text(result: ToolResult, *, flagged: bool) -> str:
    """A result's text. `flagged` is false where the protocol has no other way to say that the call failed."""
    parts = result.parts
    if len(parts) == 1 and isinstance(parts[0], Text):
        text = parts[0].text
    else:
        text = "\n\n".join([part.text for part in parts if isinstance(part, Text)])
    return f"Error: {text}" if result.failed and not flagged and "error" not in text[:24].lower() else text
