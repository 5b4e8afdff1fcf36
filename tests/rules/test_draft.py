from rules import draft, snapshot

PROVIDER = {
    "id": "cloud",
    "base_url": "https://cloud.example/v1",
    "protocol": ["messages", "chat"],
    "auth": "aws",
    "region": "eu-west-1",
    "headers": {"anthropic-beta": "flag"},
    "drop": ["user"],
    "cache": "off",
    "retries": 0,
}
EAST = {"id": "east", "provider": "cloud", "protocol": "converse", "rpm": 6, "tpm": 7000, "max_parallel": 2}
SUPPORT = {"id": "support", "provider": "system", "target": {"leastBusy": ["east"], "sticky": "none"}}
RULE = {"id": "vip", "serves": ["support", "auto"], "condition": {"keys": ["7"]}, "target": {"model": "east"}}


def test_the_tables_keep_every_field_of_a_document(api, set_policy):
    set_policy(providers=[PROVIDER], items=[EAST, SUPPORT], rules=[RULE])
    kept = api.get("/v1/policy").json()
    for given, section in ((PROVIDER, "providers"), (EAST, "items"), (SUPPORT, "items"), (RULE, "rules")):
        found = next(each for each in kept[section] if each["id"] == given["id"])
        assert {name: found[name] for name in given} == given
    assert draft.read() == snapshot.live.fresh().document


def test_a_field_that_is_left_out_again_is_cleared(set_policy):
    set_policy(providers=[PROVIDER], items=[EAST, SUPPORT], rules=[RULE])
    plain = {"id": "r", "target": {"model": "east"}}
    set_policy(providers=[{"id": "cloud"}], items=[{"id": "east", "provider": "cloud"}], rules=[plain | {"id": "vip"}])
    document = draft.read()
    assert (document.providers[0].protocols, document.providers[0].retries) == (("chat",), 1)
    assert (document.items[1].rpm, document.items[1].protocol, document.rules[0].serves) == (None, None, None)
