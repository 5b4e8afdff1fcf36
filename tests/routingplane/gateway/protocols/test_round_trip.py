"""A conversation keeps its meaning through translation. The conversations are seeded."""

import json
import weakref
from itertools import permutations
from random import Random

import pytest

from tests.routingplane.gateway.protocols.conversations import (
    SPELLERS,
    conversation,
    steps_of,
    with_images_after_results,
)
from tests.routingplane.gateway.protocols.wire import DOORS, MODELS, incoming, reply_to, sent

SEEDS = range(100)


def settings(door, body):
    """The tools, the choice among them and the answer's schema, as the gateway reads them."""
    request = incoming(door, body).request
    schema = request.format and json.loads(bytes(request.format.schema))
    return [(tool.name, json.loads(bytes(tool.schema))) for tool in request.tools], request.choice, schema


@pytest.mark.parametrize(("door", "other"), list(permutations(DOORS, 2)))
def test_a_conversation_translated_there_and_back_keeps_its_meaning(door, other):
    for seed in SEEDS:
        talk = conversation(Random(seed))
        there = sent(door, other, given := SPELLERS[door](talk), limit=2000)
        back = sent(other, door, there.body, limit=2000)
        steps = with_images_after_results(talk.steps) if "chat" in (door, other) else talk.steps
        assert steps_of(there.body) == steps_of(back.body) == steps, seed
        assert settings(door, back.body) == settings(door, given), seed
        assert there.dropped == (), seed


@pytest.mark.parametrize("protocol", ["gemini", "converse"])
@pytest.mark.parametrize("door", DOORS)
def test_so_it_does_on_its_way_to_a_protocol_that_has_no_door(door, protocol):
    for seed in SEEDS:
        talk = conversation(Random(seed))
        steps = with_images_after_results(talk.steps) if door == "chat" else talk.steps
        assert steps_of(sent(door, protocol, SPELLERS[door](talk)).body) == steps, seed


@pytest.mark.parametrize("door", DOORS)
def test_a_sound_conversation_passes_through_its_own_protocol_unchanged(door):
    for seed in SEEDS:
        given = SPELLERS[door](conversation(Random(seed))) | {"model": MODELS[door], "newer": {"field": [1]}}
        assert sent(door, door, given).body == given, seed


@pytest.mark.parametrize(("door", "protocol"), [(door, protocol) for door in DOORS for protocol in MODELS])
def test_a_longer_conversation_opens_as_the_shorter_did_though_its_ids_are_repaired(door, protocol):
    """Otherwise each turn would miss the cache, and break the signatures that are tied to what came before them."""
    for seed in SEEDS[:30]:
        talk = conversation(Random(seed))
        steps = [(s[0], "bad id " * 20 + s[1][-1], *s[2:]) if s[0] in ("call", "result") else s for s in talk.steps]
        shorter, longer = (
            sent(door, protocol, SPELLERS[door](talk._replace(steps=steps + more))).body
            for more in ([], [("assistant", "So."), ("user", "And?")])
        )
        (field,) = {"messages", "input", "contents"}.intersection(longer)
        assert longer | {field: longer[field][:-2]} == shorter, seed
        assert "bad id" not in json.dumps(longer), seed


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("protocol", MODELS)
@pytest.mark.parametrize("door", DOORS)
def test_a_reply_and_its_prompt_are_freed_without_the_garbage_collector(door, protocol, stream):
    reply = weakref.ref(reply_to(door, protocol, {"stream": stream}))
    assert reply() is None
