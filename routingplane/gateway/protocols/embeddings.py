"""OpenAI's embeddings, served by a server of that protocol, by Gemini or by Bedrock."""

import struct
from base64 import b64encode
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import quote

import msgspec
from msgspec import Meta, Raw, Struct

from routingplane.core.errors import Invalid
from routingplane.gateway.protocols.answers import decode
from routingplane.gateway.protocols.fields import UNREADABLE, Fields, join, opened, present, read_json, split_answer
from routingplane.gateway.protocols.forwarding import droppable
from routingplane.gateway.protocols.hiding import hide
from routingplane.gateway.protocols.incoming import Incoming
from routingplane.gateway.protocols.neutral import BadAnswer, Limit, Request, Text, Turn, label
from routingplane.gateway.protocols.reading import sort_fields
from routingplane.gateway.protocols.target import Outgoing, Target
from rules.engine.pricing import Tokens
from rules.engine.request import estimate_tokens
from rules.engine.vocabulary import MAX_COUNT, Label

PROTOCOLS = ("chat", "responses", "gemini", "converse")
MAX_INPUTS = 2048
_READ = frozenset(("model", "input", "encoding_format", "dimensions"))
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]


class _Body(Struct):
    input: Raw
    model: Label | None = None
    user: Label | None = None
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: Limit | None = None


_BODY = msgspec.json.Decoder(_Body)
_TEXTS = msgspec.json.Decoder(str | list[str])
_NUMBERS = b"0123456789, \t\r\n"


def _token_count(given: bytes) -> int | None:
    """The tokens in a list of tokens, or a list of such lists. They are counted undecoded, as there may be millions."""
    shape = given.translate(None, _NUMBERS)
    if shape not in (b"[]", b"[%b]" % (b"[]" * (len(shape) // 2 - 1))) or not given.strip(b"[] \t\r\n,"):
        return None
    return given.count(b",") + 1


def read_request(data: bytes, fields: Fields) -> Incoming:
    body, request = read_json(data, _BODY), Request()
    try:
        texts = _TEXTS.decode(body.input)
    except UNREADABLE:
        if (tokens := _token_count(bytes(body.input))) is None:
            raise Invalid("`input` must be text, a list of texts, or lists of tokens.", "input") from None
        request.require("token_arrays", "chat", "responses")
    else:
        texts = [texts] if isinstance(texts, str) else texts
        if len(texts) > MAX_INPUTS:
            raise Invalid(f"`input` has more entries than the limit of {MAX_INPUTS:,}.", "input")
        if not texts or not all(texts):
            raise Invalid("`input` may not be empty, or hold an empty text.", "input")
        request.turns.append(Turn("user", [Text(text) for text in texts]))
        tokens = sum(map(estimate_tokens, texts))
    sort_fields(request, fields, _READ, frozenset(), {})
    return Incoming("embeddings", fields, request, model=body.model, user=body.user, input_tokens=tokens)


class _Vector(Struct):
    """One vector, as any of the providers wraps it."""

    values: list[float] | None = None
    embedding: list[float] | None = None
    statistics: "_Counts | None" = None


class _Counts(Struct):
    token_count: Annotated[float, Meta(ge=0, le=MAX_COUNT)] | None = None
    promptTokenCount: Count | None = None


class _Prediction(Struct):
    embeddings: _Vector


class _ByType(Struct):
    floats: list[list[float]] = msgspec.field(name="float")


class _Answer(Struct):
    embedding: _Vector | list[float] | None = None
    embeddings: _ByType | list[_Vector | list[float]] | None = None
    predictions: list[_Prediction] = []
    usageMetadata: _Counts | None = None
    inputTextTokenCount: Count | None = None
    error: Any = None

    def vectors(self) -> list[list[float] | None]:
        found = self.embeddings.floats if isinstance(self.embeddings, _ByType) else self.embeddings
        listed = found or [each.embeddings for each in self.predictions] or [self.embedding]
        return [each.values or each.embedding if isinstance(each, _Vector) else each for each in listed]

    def tokens(self) -> int:
        counted = sum(
            int(counts.token_count or 0) for each in self.predictions if (counts := each.embeddings.statistics)
        )
        return counted or self.inputTextTokenCount or (self.usageMetadata or _Counts()).promptTokenCount or 0


class _Usage(Struct):
    prompt_tokens: Any = None
    total_tokens: Any = None


class _Entry(Struct):
    embedding: Raw


class _OpenAIAnswer(Struct):
    data: list[_Entry] | None = None
    usage: _Usage | None = None
    error: Any = None


_ANSWER, _OPENAI_ANSWER = msgspec.json.Decoder(_Answer), msgspec.json.Decoder(_OpenAIAnswer)


class _Api(NamedTuple):
    """One provider's call: its path, the most texts that it takes, and its body for texts, dimensions and a model."""

    path: str
    batch: int
    body: Callable[[list[str], int | None, str], Fields]


def _gemini_one(texts: list[str], size: int | None, model: str) -> Fields:
    return present(content={"parts": [{"text": texts[0]}]}, outputDimensionality=size)


def _gemini(texts: list[str], size: int | None, model: str) -> Fields:
    return {"requests": [{"model": f"models/{model}"} | _gemini_one([text], size, model) for text in texts]}


def _vertex(texts: list[str], size: int | None, model: str) -> Fields:
    return {"instances": [{"content": text} for text in texts], "parameters": present(outputDimensionality=size)}


def _titan(texts: list[str], size: int | None, model: str) -> Fields:
    return present(inputText=texts[0], dimensions=size)


def _cohere(texts: list[str], size: int | None, model: str) -> Fields:
    return present(texts=texts, input_type="search_document", output_dimension=size)


def _nova(texts: list[str], size: int | None, model: str) -> Fields:
    text = {"value": texts[0], "truncationMode": "NONE"}
    wanted = present(embeddingPurpose="GENERIC_INDEX", text=text, embeddingDimension=size)
    return {"taskType": "SINGLE_EMBEDDING", "singleEmbeddingParams": wanted}


def _api(target: Target, model: str) -> _Api:
    name = quote(model, safe="")
    if target.protocol == "converse":
        batch, body = (96, _cohere) if "cohere" in model else (1, _nova if "nova" in model else _titan)
        return _Api(f"/model/{name}/invoke", batch, body)
    if target.quirks.cloud != "vertex":
        return _Api(f"/models/{name}:batchEmbedContents", 100, _gemini)
    if "gemini-embedding-2" in model:
        return _Api(f"/models/{name}:embedContent", 1, _gemini_one)
    return _Api(f"/models/{name}:predict", 250, _vertex)


class Embeddings:
    """One caller's request as the requests that a provider takes, and their answers as one."""

    def __init__(self, incoming: Incoming, target: Target, shown_as: str | None = None) -> None:
        self._incoming, self._target, self._shown_as = incoming, target, shown_as
        self._passing = target.protocol in ("chat", "responses")
        self._body = b""
        self._sizes: list[int] = []
        self._vectors: dict[int, list[Any]] = {}
        self._counted: dict[int, int] = {}
        self.requests = [self._forwarded()] if self._passing else self._translated()

    def _forwarded(self) -> Outgoing:
        fields, drop = self._incoming.fields, droppable(self._target)
        body = {name: value for name, value in fields.items() if name not in drop} | {"model": self._target.model}
        return Outgoing("/embeddings", join(body), dropped=tuple(label(name) for name in fields if name in drop))

    def _translated(self) -> list[Outgoing]:
        request, model = self._incoming.request, self._target.model.removeprefix("models/")
        if not (texts := [part.text for turn in request.turns for part in turn.parts if isinstance(part, Text)]):
            raise Invalid("This model takes `input` as text, not as tokens.", "input")
        size, dropped = opened(self._incoming.fields.get("dimensions")), tuple(request.left_out)
        if size and "dimensions" in self._target.drop:
            size, dropped = None, (*dropped, "dimensions")
        api = _api(self._target, model)
        batches = [texts[at : at + api.batch] for at in range(0, len(texts), api.batch)]
        self._sizes = [len(batch) for batch in batches]
        return [Outgoing(api.path, join(api.body(batch, size, model)), dropped=dropped) for batch in batches]

    def read(self, position: int, data: bytes, headers: Mapping[str, str]) -> None:
        """Takes the answer to `requests[position]`."""
        if self._passing:
            self._pass(data)
            return
        answer = decode(data, _ANSWER)
        if answer.error or len(vectors := answer.vectors()) != self._sizes[position] or not all(vectors):
            raise BadAnswer(answer.error)
        header = headers.get("x-amzn-bedrock-input-token-count", "")
        self._counted[position] = answer.tokens() or (int(header) if header.isdecimal() and len(header) < 10 else 0)
        packed = opened(self._incoming.fields.get("encoding_format")) == "base64"
        self._vectors[position] = [_base64(each or []) for each in vectors] if packed else vectors

    def _pass(self, data: bytes) -> None:
        answer = decode(data, _OPENAI_ANSWER)
        if answer.error or not answer.data:
            raise BadAnswer(answer.error)
        usage = answer.usage or _Usage()
        count = usage.prompt_tokens or usage.total_tokens
        self._counted[0] = count if type(count) is int and 0 < count <= MAX_COUNT else 0
        self._body = join(hide(split_answer(data), self._shown_as)) if self._shown_as else data

    def whole(self) -> bytes:
        if self._passing:
            return self._body
        vectors = [vector for position in sorted(self._vectors) for vector in self._vectors[position]]
        count = self.tokens(self._incoming.input_tokens)[0].input
        return join(
            {
                "object": "list",
                "data": [{"object": "embedding", "index": at, "embedding": each} for at, each in enumerate(vectors)],
                "model": self._shown_as or self._target.model,
                "usage": {"prompt_tokens": count, "total_tokens": count},
            }
        )

    def reported(self) -> Tokens | None:
        """What the provider has served so far. A batch that it did not count has its share of the estimate."""
        share = self._incoming.input_tokens // len(self.requests)
        total = sum(count or share for count in self._counted.values())
        return Tokens(min(total, MAX_COUNT)) if total else None

    def tokens(self, input_estimate: int) -> tuple[Tokens, bool]:
        """What to book, and whether it is an estimate."""
        reported = self.reported()
        if reported and len(self._counted) == len(self.requests) and all(self._counted.values()):
            return reported, False
        return Tokens(max(input_estimate, reported.input if reported else 0)), True


def _base64(vector: list[float]) -> str:
    try:
        return b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
    except OverflowError:
        raise BadAnswer from None
