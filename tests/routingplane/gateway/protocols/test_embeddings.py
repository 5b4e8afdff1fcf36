import base64
import json
import struct

import pytest

from routingplane.core.errors import Invalid
from routingplane.gateway.protocols import BadAnswer, Embeddings
from rules.engine.pricing import Tokens
from tests.routingplane.gateway.protocols.wire import incoming, target


def batch_of(protocol, model, texts, quirks=None, **fields):
    return Embeddings(incoming("embeddings", {"input": texts, **fields}), target(protocol, model, quirks))


@pytest.mark.parametrize(
    ("protocol", "model", "cloud", "verb", "calls"),
    [
        ("chat", "text-embedding-3-small", None, "/embeddings", 1),
        ("gemini", "gemini-embedding-001", None, ":batchEmbedContents", 3),
        ("gemini", "text-embedding-005", "vertex", ":predict", 2),
        ("gemini", "gemini-embedding-2", "vertex", ":embedContent", 260),
        ("converse", "cohere.embed-v4:0", None, "/invoke", 3),
        ("converse", "amazon.titan-embed-text-v2:0", None, "/invoke", 260),
    ],
)
def test_texts_go_in_batches_that_the_provider_takes_each_with_the_dimensions(protocol, model, cloud, verb, calls):
    requests = batch_of(protocol, model, ["sleet"] * 260, {"cloud": cloud}, dimensions=777).requests
    assert (len(requests), sum(each.body.count(b"sleet") for each in requests)) == (calls, 260)
    assert all(each.path.endswith(verb) and b"777" in each.body for each in requests)


def test_answers_that_come_out_of_order_are_put_in_order_and_packed_as_asked():
    batch = batch_of("converse", "amazon.titan-embed-text-v2:0", ["a", "b"], encoding_format="base64")
    for position in (1, 0):
        batch.read(position, json.dumps({"embedding": [position, 0.5], "inputTextTokenCount": 3}).encode(), {})
    vectors = [struct.unpack("<2f", base64.b64decode(each["embedding"])) for each in json.loads(batch.whole())["data"]]
    assert (vectors, batch.tokens(99)) == ([(0, 0.5), (1, 0.5)], (Tokens(6), False))


@pytest.mark.parametrize(("headers", "booked"), [({"x-amzn-bedrock-input-token-count": "7"}, 7), ({}, 99)])
def test_usage_comes_from_a_header_or_is_estimated(headers, booked):
    batch = batch_of("converse", "cohere.embed-v4:0", "a")
    batch.read(0, b'{"embeddings": {"float": [[0.5]]}}', headers)
    assert batch.tokens(99) == (Tokens(booked), not headers)


def test_too_few_vectors_are_a_failure():
    with pytest.raises(BadAnswer):
        batch_of("gemini", "gemini-embedding-001", ["a", "b"]).read(0, b'{"embeddings": [{"values": [0.5]}]}', {})


def test_tokens_are_counted_and_fit_only_openais_protocols():
    asked = incoming("embeddings", {"input": [[1, 2], [3]]})
    assert (asked.input_tokens, asked.carried_by) == (3, {"token_arrays": ("chat", "responses")})


@pytest.mark.parametrize("given", ["", [], [[]], ["a", 1], [0.5], {"a": 1}, ["a"] * 2049])
def test_bad_input_is_refused(given):
    with pytest.raises(Invalid) as refusal:
        incoming("embeddings", {"input": given})
    assert refusal.value.param == "input"
