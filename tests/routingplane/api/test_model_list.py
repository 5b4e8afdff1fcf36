import anthropic
import openai
import pytest

from tests.support.inprocess import Api

ITEMS = [
    {"id": "open", "provider": "acme", "model": "vendor/open-1", "name": "Open", "context_window": 8000},
    {"id": "off", "provider": "acme", "enabled": False},
    {"id": "for-ann", "provider": "acme", "only_for": {"users": ["ann"]}},
    {"id": "for-team", "provider": "acme", "only_for": {"projects": ["team"]}},
    {"id": "support", "provider": "system", "target": {"model": "open"}},
]
EVERY = ["auto", "for-ann", "for-team", "open", "support"]


@pytest.mark.parametrize(
    ("terms", "shown"),
    [
        ({}, EVERY),
        ({"project": "default"}, ["auto", "for-ann", "open", "support"]),
        ({"project": "default", "user_id": "bo"}, ["auto", "open", "support"]),
        ({"allowed_models": ["support", "off"]}, ["support"]),
    ],
)
def test_a_key_is_shown_only_what_it_may_ask_for(set_policy, terms, shown):
    set_policy(items=ITEMS)
    api = Api("service", **terms)
    assert [each["id"] for each in api.get("/v1/models").json()["data"]] == shown
    assert [each for each in [*EVERY, "off"] if api.get(f"/v1/models/{each}").status_code == 200] == shown


@pytest.fixture(scope="module")
def server(embedded):
    embedded.publish({"providers": [{"id": "acme"}], "items": ITEMS})
    return embedded


def test_openais_client_reads_the_list_and_one_model(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.key) as client:
        assert [each.id for each in client.models.list(extra_query={"client_version": "1"})] == EVERY
        assert client.models.retrieve("vendor/open-1").id == "open"
        support = client.models.retrieve("support")
        assert (support.owned_by, support.tier, "open" in support.to_json()) == ("system", None, False)


def test_anthropics_client_pages_both_ways_and_knows_the_errors(server):
    with anthropic.Anthropic(base_url=server.url, api_key=server.key) as client:
        assert [each.id for each in client.models.list(limit=2)] == EVERY
        assert [each.id for each in client.models.list(limit=1, before_id="for-team")] == ["for-ann", "auto"]
        model = client.models.retrieve("open")
        assert (model.type, model.display_name, model.max_input_tokens) == ("model", "Open", 8000)
        with pytest.raises(anthropic.NotFoundError) as error:
            client.models.retrieve("off")
        assert (error.value.body["type"], error.value.body["error"]["type"]) == ("error", "not_found_error")
