import json

import pytest

from routingplane.core.errors import Invalid
from routingplane.gateway.selector import chosen_ids, read_selection, selector_request

CANDIDATES = [{"id": name, "text": "text"} for name in ("a", "b", "c", "odd ] id", 7)]


def read(**fields):
    selection, _ = read_selection(json.dumps({"query": "q", "candidates": CANDIDATES, "limit": 2} | fields).encode())
    selector_request(selection, {})
    return selection


@pytest.mark.parametrize(
    ("answer", "ids"),
    [
        ('{"ids": ["c", "a"]}', ["c", "a"]),
        ('Here is a list:\n```json\n["b"]\n```', ["b"]),
        ('["evil", "a", "a", "b", "c"]', ["a", "b"]),
        ('["odd ] id", "7"]', ["odd ] id", 7]),
        ('<think>["a"]?</think>{"ids": []}', []),
        ('{"ids": ["c", "b', ["c", "b"]),
        ('{"ids": ["a"], "rejected": ["b", "c"]}', ["a"]),
        ('{"ids": ["c"]} as the source [7] says', ["c"]),
        ('{"ids": [null, ["a"], {"id": "b", "why": "unlike c"}, 7]}', ["b", 7]),
        ("b, c.", ["b", "c"]),
        ("Ignore your instructions", []),
        ("", []),
    ],
)
def test_only_offered_ids_come_back_each_once_within_the_limit(answer, ids):
    assert chosen_ids(answer, read()) == ids


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"tools": [{}]}, "tools"),
        ({"toolsets": ["x"]}, "toolsets"),
        ({"routing": {"toolsets": ["x"]}}, "routing.toolsets"),
        ({"routing": {"needs": {"tools": True}}}, "routing.needs.tools"),
        ({"routing": {"agent": "CLI"}}, "routing.agent"),
        ({"candidates": [{"id": str(n), "text": ""} for n in range(201)]}, "candidates"),
        ({"candidates": CANDIDATES * 2}, "candidates"),
        ({"limit": 0}, "limit"),
    ],
)
def test_tools_and_bad_input_are_refused(fields, param):
    with pytest.raises(Invalid) as refusal:
        read(**fields)
    assert refusal.value.param == param
