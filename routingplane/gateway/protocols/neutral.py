"""The form that every protocol is read into and written from."""

import re
from typing import Annotated, Any, Literal, final

from msgspec import Meta, Raw, Struct

from rules.engine.vocabulary import MAX_COUNT, Effort, Summary

Role = Literal["system", "user", "assistant"]
Stop = Literal["done", "tool", "limit", "blocked", "paused"]
Lifetime = Literal["5m", "1h"]
# A freeform tool takes plain text. A search is run by the caller, and finds further tools.
ToolKind = Literal["function", "freeform", "search"]
Limit = Annotated[int, Meta(ge=1, le=MAX_COUNT)]

MAX_NAMES = 32
_UNSAFE = re.compile(r"[^\w.:-]", re.ASCII)


def label(name: str) -> str:
    """A name that a caller chose, made safe for a header, a message and the audit."""
    return _UNSAFE.sub("_", name[:64]) or "_"


class Mark(Struct, frozen=True, omit_defaults=True, gc=False):
    """A cache mark, as Anthropic spells it."""

    type: str
    ttl: str | None = None


class Seal(Struct, frozen=True, gc=False):
    """A signature or encrypted reasoning. Only the protocol of its maker knows what `data` means."""

    maker: str
    data: str


class Text(Struct, gc=False):
    text: str
    mark: Mark | None = None


class Media(Struct, gc=False):
    """`data` is base64. Without it or `url`, this is a file that a provider stores.

    `feature` is its name in `Request.features`, if not every protocol carries it.
    """

    kind: Literal["image", "document", "audio"]
    mime: str = ""
    data: str | None = None
    url: str | None = None
    name: str | None = None
    detail: str | None = None
    mark: Mark | None = None
    feature: str | None = None


@final
class Thinking(Struct, gc=False):
    text: str
    seal: Seal | None = None


@final
class ToolCall(Struct, gc=False):
    """`arguments` is JSON, or the plain text given to a freeform tool."""

    id: str
    name: str
    arguments: str = ""
    namespace: str | None = None
    kind: ToolKind = "function"
    seal: Seal | None = None
    mark: Mark | None = None


@final
class ToolResult(Struct, gc=False):
    id: str
    parts: list[Text | Media]
    failed: bool = False
    mark: Mark | None = None


class Refusal(Struct, gc=False):
    text: str


Part = Text | Media | Thinking | ToolCall | ToolResult
AnswerPart = Text | Refusal | Thinking | ToolCall


class Turn(Struct, gc=False):
    """Tool results are parts of a user's turn."""

    role: Role
    parts: list[Part]


class Tool(Struct, gc=False):
    name: str
    description: str | None = None
    schema: Raw | None = None
    strict: bool = False
    namespace: str | None = None
    kind: ToolKind = "function"
    grammar: str | None = None
    mark: Mark | None = None


class ToolChoice(Struct, frozen=True):
    """`name` is the one tool that must be called, and `allowed` the only ones that may be."""

    mode: Literal["auto", "none", "required"]
    name: str | None = None
    allowed: frozenset[str] | None = None


class Format(Struct, frozen=True):
    """The answer must be JSON: of this schema, if there is one."""

    schema: Raw | None = None
    name: str | None = None
    description: str | None = None
    strict: bool = False


class Reasoning(Struct, frozen=True):
    """What the caller said of thinking. `on` is None where it said nothing."""

    on: bool | None = None
    effort: Effort | None = None
    budget: int | None = None
    summary: Summary | None = None


class Request(Struct):
    turns: list[Turn] = []
    tools: list[Tool] = []
    choice: ToolChoice | None = None
    one_call: bool = False
    format: Format | None = None
    reasoning: Reasoning = Reasoning()
    # An effort that a later message sets. Within the caller's protocol that message passes through instead.
    later_effort: Effort | None = None
    # Hints that some protocols have a place for, under chat's names.
    options: dict[str, Any] = {}
    # A mark for the last block, wherever that is.
    mark: Mark | None = None
    # What the answer depends on and not every protocol carries, with those beside the caller's that do.
    features: dict[str, tuple[str, ...]] = {}
    # Hints that no translation keeps.
    left_out: list[str] = []
    # The documents that have a title or a file name.
    named: list[Media] = []
    # The history's signatures that do not name their maker; and whether it has any that do.
    signatures: list[str] = []
    tagged: bool = False
    # Whether the turns hold blocks that have no neutral form.
    opaque: bool = False

    def require(self, feature: str, *carriers: str) -> str:
        feature = label(feature)
        if feature in self.features:
            self.features[feature] = tuple(each for each in self.features[feature] if each in carriers)
        elif len(self.features) < MAX_NAMES:
            self.features[feature] = carriers
        return feature

    def change_effort(self, effort: Effort | None) -> None:
        self.later_effort = effort or self.later_effort

    def leave_out(self, hint: str) -> None:
        if len(self.left_out) < MAX_NAMES and (hint := label(hint)) not in self.left_out:
            self.left_out.append(hint)


class Answer(Struct):
    parts: list[AnswerPart] = []
    stop: Stop = "done"
    stop_sequence: str | None = None
    # Whether it also holds something with no neutral form, such as audio or the work of a hosted tool.
    opaque: bool = False

    @property
    def text(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Text)])

    @property
    def refusal(self) -> str:
        return "".join([part.text for part in self.parts if isinstance(part, Refusal)])

    @property
    def calls(self) -> list[ToolCall]:
        return [part for part in self.parts if isinstance(part, ToolCall)]


class BadAnswer(Exception):
    """`error` is the provider's error object. Without one, the answer could not be read or was cut short."""

    def __init__(self, error: Any = None) -> None:
        super().__init__()
        self.error: dict[str, Any] | None = error if error is None or isinstance(error, dict) else {"message": error}


def stopped_by(reason: str, message: str | None = None) -> BadAnswer:
    """The failure that a stop reason stands for."""
    return BadAnswer({"code": reason, "message": message or f"The model stopped with the reason {reason}."})
