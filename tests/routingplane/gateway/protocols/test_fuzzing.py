"""Whatever a provider sends, and however its bytes are split, a reader gives an answer or raises BadAnswer.

Whatever a caller sends is written for every provider, or refused as invalid. All draws are seeded.
"""

import json
import re
from contextlib import suppress
from random import Random

import pytest

from routingplane.core.errors import Invalid
from routingplane.gateway.protocols import BadAnswer, Embeddings, read_request, write_request
from routingplane.gateway.providers.transport import failure_of
from tests.routingplane.gateway.protocols.conversations import SPELLERS, conversation
from tests.routingplane.gateway.protocols.wire import (
    DOORS,
    EXCHANGES,
    MODELS,
    TOOLS,
    drain,
    framed,
    incoming,
    reply_to,
    target,
)

ROUNDS = 120
STREAMS = [name for name, each in EXCHANGES.items() if "events" in each]
ODD = [None, True, 0, -1, 2**70, 1e400, 0.5, "", " ", "x", "\ud83d", "\n", "error", [], [None], [[]], [{}], ["x"], {}]
ODD += [{"type": "x"}, {"type": []}, {"text": 1}, {"\ud83d": "\ud83d"}, json.loads("[" * 200 + "]" * 200)]
_MADE_UP = re.compile(rb'[0-9a-f]{24}|"created(_at)?":\d+')


def places(value):
    for key in list(value if isinstance(value, dict) else range(len(value))):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mangled(value, draw):
    """A copy in which a few values are odd, missing, or taken from elsewhere in it."""
    value = json.loads(json.dumps(value))
    for _ in range(draw.choice((1, 1, 2, 3))):
        if not (found := list(places(value))):
            break
        (holder, key), (other, other_key), chance = draw.choice(found), draw.choice(found), draw.random()
        if chance < 0.2:
            del holder[key]
        else:
            holder[key] = json.loads(json.dumps(other[other_key] if chance < 0.4 else draw.choice(ODD)))
    return value


def damaged(data, draw):
    start = draw.randrange(len(data))
    end = draw.choice((start, start + 1, start + draw.randrange(200), len(data)))
    return data[:start] + draw.choice((b"", b"\n\n", b"\xff", b"\r", draw.randbytes(9))) + data[end:]


def spelt(protocol, event):
    if protocol == "converse" and isinstance(event, dict) and event:
        with suppress(UnicodeError):
            return framed(protocol, event)
    return b"data: %b\n\n" % json.dumps(event).encode()


def opened(door, protocol, stream=True, hidden=False):
    return reply_to(door, protocol, {"stream": stream, "tools": TOOLS[door]}, "auto" if hidden else None)


def survives(reply, read, given):
    """What the gateway does with a reply, to its settlement."""
    try:
        read(given)
    except BadAnswer as trouble:
        failure = failure_of(trouble, "")
        assert b"error" in reply.fail(502, failure.kind, failure.said)
    tokens, _ = reply.tokens(10)
    assert 0 <= tokens.cache_read + tokens.cache_write <= tokens.input
    assert all(len(each) == 24 for each in reply.signatures)


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_reads_the_same_wherever_it_is_split(name):
    protocol = EXCHANGES[name]["protocol"]
    data = b"".join(framed(protocol, event) for event in EXCHANGES[name]["events"])

    def read(door, *pieces):
        return _MADE_UP.sub(b"", drain(opened(door, protocol), pieces))

    whole = {door: read(door, data) for door in DOORS}
    for door in DOORS:
        assert read(door, *(data[at : at + 1] for at in range(len(data)))) == whole[door]
    for at in range(1, len(data)):
        door = DOORS[at % 3]
        assert read(door, data[:at], data[at:]) == whole[door], at


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_that_ends_before_its_reason_to_stop_is_never_taken_for_whole(name):
    protocol = EXCHANGES[name]["protocol"]
    pieces = [framed(protocol, event) for event in EXCHANGES[name]["events"]]
    ending = re.compile(rb'finish_?reason": "\w|stop_?reason": ?"|response\.completed|\[DONE]', re.IGNORECASE)
    data = b"".join(pieces)
    for at in range(0, ending.search(data).start(), 7):
        with pytest.raises(BadAnswer):
            drain(opened(DOORS[at % 3], protocol), [data[:at]])


@pytest.mark.parametrize("name", EXCHANGES)
def test_a_damaged_answer_is_read_or_is_a_failure_of_the_providers(name):
    draw, exchange = Random(name), EXCHANGES[name]
    protocol = exchange["protocol"]
    for number in range(ROUNDS):
        door, hidden, by_bytes = DOORS[number % 3], draw.random() < 0.5, draw.random() < 0.25
        if "answer" in exchange:
            data = json.dumps(mangled(exchange["answer"], draw)).encode()
            reply = opened(door, protocol, stream := draw.random() < 0.5, hidden)
            survives(reply, reply.whole_as_events if stream else reply.whole, damaged(data, draw) if by_bytes else data)
            continue
        if by_bytes:
            data = damaged(b"".join(framed(protocol, event) for event in exchange["events"]), draw)
        else:
            data = b"".join(spelt(protocol, event) for event in mangled(exchange["events"], draw))
        reply = opened(door, protocol, hidden=hidden)
        survives(reply, lambda data, reply=reply: drain(reply, [data]), data)


@pytest.mark.parametrize("protocol", MODELS)
def test_garbage_is_a_failure_of_the_providers(protocol):
    draw = Random(protocol)
    garbage = [b"", b"<html>Bad gateway</html>", b"[" * 100_000, b"null", b"[]", b"{}", draw.randbytes(5000)]
    for door in DOORS:
        for data in garbage:
            with pytest.raises(BadAnswer):
                opened(door, protocol, stream=False).whole(data)
            for stream in (data, b"data: %b\n\n" % data):
                with pytest.raises(BadAnswer):
                    drain(opened(door, protocol), [stream])


@pytest.mark.parametrize(
    ("protocol", "answer"),
    [
        ("chat", {"data": [{"embedding": [0.5]}], "model": "m", "usage": {"prompt_tokens": 1}}),
        ("gemini", {"embeddings": [{"values": [0.5]}], "usageMetadata": {"promptTokenCount": 1}}),
        ("gemini", {"predictions": [{"embeddings": {"values": [0.5], "statistics": {"token_count": 1}}}]}),
        ("converse", {"embeddings": {"float": [[0.5]]}, "inputTextTokenCount": 1}),
    ],
)
def test_damaged_embeddings_are_read_or_are_a_failure_of_the_providers(protocol, answer):
    draw, asked = Random(protocol), incoming("embeddings", {"input": "Hi", "encoding_format": "base64"})
    for _ in range(ROUNDS):
        batch = Embeddings(asked, target(protocol), "auto")
        with suppress(BadAnswer):
            batch.read(0, json.dumps(mangled(answer, draw)).encode(), {})
            assert json.loads(batch.whole())["data"]
        assert batch.tokens(1)[0].input >= 1


@pytest.mark.parametrize("door", DOORS)
def test_a_damaged_request_is_written_for_every_provider_or_refused_as_invalid(door):
    draw, written = Random(door), 0
    for _ in range(ROUNDS * 4):
        data = json.dumps(mangled(SPELLERS[door](conversation(draw)), draw)).encode()
        with suppress(Invalid):
            asked = read_request(door, data, {})
            assert isinstance(asked.prompt + asked.opening.hex() + asked.preamble.hex(), str)
            for protocol in MODELS:
                settings = {"effort": draw.choice((None, "high")), "cache": draw.choice((None, "5m"))}
                settings["quirks"] = {name: draw.random() < 0.5 for name in ("chat_cache_marks", "short_call_ids")}
                assert json.loads(write_request(asked, target(protocol, limit=2000, **settings)).body)
                written += 1
    assert written > ROUNDS
