"""A caller's request, with what routing needs to know of it."""

from itertools import groupby
from operator import attrgetter

from msgspec import Raw, Struct
from xxhash import xxh3_128

from routingplane.gateway.protocols.fields import NULL, Fields, is_empty, join, text_of
from routingplane.gateway.protocols.neutral import (
    Lifetime,
    Mark,
    Media,
    Request,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    Turn,
)
from routingplane.gateway.protocols.signatures import digest
from routingplane.gateway.protocols.sizing import media_tokens
from routingplane.gateway.protocols.thinking import effort_asked
from rules.engine.request import estimate_tokens
from rules.engine.vocabulary import MAX_COUNT, MAX_ID, Effort, Summary

# Providers wrap tool schemas in instructions of their own.
TOOL_PREAMBLE_TOKENS = 400
_PER_TURN = 4
_ROLE = attrgetter("role")
_SESSION_HEADERS = (b"x-claude-code-session-id", b"thread-id", b"session-id", b"session_id")


class Incoming(Struct):
    """`fields` is the body less `routing`, undecoded. `max_output` is the limit for each of `choices`."""

    door: str
    fields: Fields
    request: Request
    model: str | None = None
    user: str | None = None
    stream: bool = False
    wants_usage: bool = True
    choices: int = 1
    max_output: int | None = None
    output_is_ceiling: bool = False
    session_id: str | None = None
    routing: Raw = NULL
    # The caller's headers that a provider of its own protocol is to get.
    headers: dict[str, str] = {}

    # The rest is found by `measure`.
    input_tokens: int = 0
    tools: bool = False
    media: bool = False
    vision: bool = False
    cache_lifetime: Lifetime | None = None
    call_ids: list[str] = []
    # Whether a call is not followed at once by its result, or a result has no call.
    unpaired: bool = False
    # Whether there is a blank text or a turn with nothing in it.
    blanks: bool = False

    @property
    def effort(self) -> Effort | None:
        return effort_asked(self.request.reasoning)

    @property
    def summary(self) -> Summary | None:
        return self.request.reasoning.summary

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(self.request.features)

    @property
    def carried_by(self) -> dict[str, tuple[str, ...]]:
        return {name: carriers for name, carriers in self.request.features.items() if carriers}

    @property
    def has_cache_marks(self) -> bool:
        return self.cache_lifetime is not None

    @property
    def signatures(self) -> tuple[str, ...]:
        return tuple([digest(each) for each in self.request.signatures if each])

    @property
    def turns(self) -> int:
        """How often the assistant has answered so far."""
        return [role for role, _ in groupby(map(_ROLE, self.request.turns))].count("assistant")

    @property
    def in_tool_loop(self) -> bool:
        for turn in reversed(self.request.turns):
            if turn.role == "assistant":
                break
            if any(isinstance(part, ToolResult) for part in turn.parts):
                return True
        return False

    @property
    def prompt(self) -> str:
        """Patterns search all of it. What is being asked now comes first, since difficulty is read from the ends."""
        texts: list[str] = []
        question = slice(0, 0)
        for turn in self.request.turns:
            start, asks = len(texts), False
            for part in turn.parts:
                if isinstance(part, Text):
                    texts.append(part.text)
                    asks = turn.role == "user"
                elif isinstance(part, ToolResult):
                    for each in part.parts:
                        if isinstance(each, Text):
                            texts.append(each.text)
            if asks:
                question = slice(start, len(texts))
        return "\n".join(texts[question] + texts[: question.start] + texts[question.stop :])

    @property
    def opening(self) -> bytes:
        """A digest of all that comes before the first answer, which every later request repeats."""
        return self._digest(self._before("assistant"))

    @property
    def preamble(self) -> bytes:
        """A digest of the tools and the system text, which unrelated questions may share."""
        return self._digest(self._before("assistant", "user"))

    @property
    def preamble_tokens(self) -> int:
        texts = [part.text for turn in self._before("assistant", "user") for part in turn.parts if type(part) is Text]
        return sum(map(estimate_tokens, texts)) + self._tool_tokens()

    def _before(self, *roles: str) -> list[Turn]:
        turns = self.request.turns
        return turns[: next((at for at, turn in enumerate(turns) if turn.role in roles), len(turns))]

    def _digest(self, turns: list[Turn]) -> bytes:
        """Quick, not secure: it is compared only within a project, and only a keyed digest of it is stored."""
        if self.door == "embeddings":
            return b""
        # Only the first tools count, and by name: an agent rewords its tools and loads more as it goes.
        found = xxh3_128(join([tool.name for tool in self.request.tools[:8]]))
        for turn in turns:
            for part in turn.parts:
                said = part.text if isinstance(part, Text) else part.data or part.url if isinstance(part, Media) else ""
                found.update(f"\0{turn.role}\0".encode())
                found.update((said or "").encode())
        return found.digest()

    def _tool_tokens(self) -> int:
        size = sum([_json_tokens(self.fields.get(name, NULL)) for name in ("tools", "functions")])
        return size and size + TOOL_PREAMBLE_TOKENS

    def _note(self, mark: Mark) -> None:
        self.cache_lifetime = "1h" if "1h" in (mark.ttl, self.cache_lifetime) else "5m"

    def measure(self, history: Raw) -> "Incoming":
        """One pass over the conversation. `history` is its undecoded form."""
        request, waiting = self.request, set[str]()
        tokens, unbilled, before = _PER_TURN * (len(request.turns) + 1), 0, ""
        for turn in request.turns:
            answering = turn.role == "assistant"
            if waiting and answering and before != "assistant":
                self.unpaired = True
            before = turn.role
            if not turn.parts:
                self.blanks = True
            for part in turn.parts:
                if type(part) is Thinking:
                    tokens += estimate_tokens(part.text)
                    continue
                if part.mark:
                    self._note(part.mark)
                if type(part) is ToolCall:
                    tokens += _PER_TURN + estimate_tokens(part.name) + estimate_tokens(part.arguments)
                    self.unpaired |= part.id in waiting
                    self.call_ids.append(part.id)
                    waiting.add(part.id)
                    continue
                if type(part) is ToolResult:
                    self.unpaired |= part.id not in waiting
                    waiting.discard(part.id)
                    inner = part.parts
                else:
                    self.unpaired |= bool(waiting) and not answering
                    inner = [part]
                for each in inner:
                    if each.mark:
                        self._note(each.mark)
                    if isinstance(each, Text):
                        tokens += estimate_tokens(each.text)
                        if not each.text or each.text.isspace():
                            self.blanks = True
                    else:
                        tokens += media_tokens(each)
                        unbilled += len(each.data or "")
                        self.media = True
                        self.vision |= each.kind == "image"
        self.unpaired |= bool(waiting)
        if request.opaque:
            tokens = max(tokens, (len(history) - unbilled - sum(map(len, request.signatures))) // 4)
        for mark in (request.mark, *[tool.mark for tool in request.tools]):
            if mark:
                self._note(mark)
        if request.format and request.format.schema:
            tokens += _json_tokens(request.format.schema)
        tools = self._tool_tokens()
        self.tools = bool(tools or request.tools)
        self.input_tokens = min(tokens + tools, MAX_COUNT)
        return self


def _json_tokens(raw: Raw) -> int:
    return 0 if raw is NULL or is_empty(raw) else estimate_tokens(text_of(raw))


def session_of(headers: dict[bytes, bytes], in_body: str | None) -> str | None:
    """The client's own name for its conversation, as text that can be stored."""
    found = next((headers[name].decode("latin-1") for name in _SESSION_HEADERS if name in headers), in_body)
    if found and (agent := headers.get(b"x-claude-code-agent-id")):
        # A subagent shares its parent's id, but not its prompt.
        found = f"{found}/{agent.decode('latin-1')}"
    return digest(found) if found and (len(found) > MAX_ID or not found.isprintable()) else found or None
