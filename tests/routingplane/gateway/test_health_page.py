import pytest
from django.urls import reverse

from rules.catalog import health, secrets
from rules.catalog.models import Health, Provider
from tests.routingplane.gateway.providers import answers, fails
from tests.routingplane.gateway.speakers import speaks

pytestmark = pytest.mark.one_database
KEY = "sk-typed-0123456789"


@pytest.fixture
def local(set_policy, provider):
    provider.reset()
    set_policy(providers=[{"id": "acme", "base_url": provider.url}], items=[{"id": "one", "provider": "acme"}])
    secrets.store(Provider.objects.get(id="acme"), KEY)
    health.failed("one", "limit", "the provider is rate limiting", retry_after=600)
    return provider


def test_a_test_that_succeeds_uses_the_typed_key_and_ends_the_cool_down(local, staff):
    operator = staff("operator")
    assert "Cooling down" in operator.get(reverse("health")).text
    page = operator.post(reverse("health"), {"test": "one"}, follow=True).text
    assert ("one answered in" in page, "Cooling down" in page, KEY in page) == (True, False, False)
    assert local.received[0].headers["Authorization"] == f"Bearer {KEY}"


def test_a_test_that_fails_shows_the_providers_words_as_text_without_the_key(local, staff):
    local.script("one", fails(404, f"<b>no model</b> for {KEY}"))
    page = staff("operator").post(reverse("health"), {"test": "one"}, follow=True).text
    assert "&lt;b&gt;no model&lt;/b&gt; for [redacted]" in page


def test_a_connection_is_tested_in_the_items_own_protocol_and_category(local, staff, set_policy):
    items = [{"id": "talk", "protocol": "converse"}, {"id": "embed", "category": "embedding"}]
    set_policy(providers=[{"id": "acme", "base_url": local.url}], items=[each | {"provider": "acme"} for each in items])
    local.script("talk", speaks("converse", "OK"))
    local.script("embed", answers({"data": [{"index": 0, "embedding": [1.0]}]}))
    operator = staff("operator")
    for item in ("talk", "embed"):
        assert f"{item} answered in" in operator.post(reverse("health"), {"test": item}, follow=True).text
    assert [each.path for each in local.received] == ["/v1/model/talk/converse", "/v1/embeddings"]


def test_each_deployments_load_is_shown_against_its_limits(set_policy, api, staff):
    set_policy(items=[{"id": "gauged", "provider": "acme", "rpm": 600, "tpm": 2_000_000, "max_parallel": 5}])
    api.route(model="gauged", input_tokens=1000, max_output_tokens=500)
    page = staff("analyst").get(reverse("health")).text
    for words in ("1 of 600 calls a minute", "1,500 of 2,000,000 tokens a minute", "1 of 5 running"):
        assert words in page


def test_an_operator_may_end_a_cool_down_and_an_analyst_may_only_look(local, staff):
    analyst = staff("analyst")
    assert "Test connection" not in analyst.get(reverse("health")).text
    assert analyst.post(reverse("health"), {"restore": "one"}).status_code == 403
    staff("operator").post(reverse("health"), {"restore": "one"})
    assert not Health.objects.exists()


def test_the_schema_has_the_gateways_routes(client, db):
    paths = client.get("/v1/schema").json()["paths"]
    selection = paths["/v1/select"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert selection == {"$ref": "#/components/schemas/Selection"}
    assert "402" in paths["/v1/chat/completions"]["post"]["responses"]


@pytest.mark.parametrize("status", [400, 401, 404, 500])
def test_a_test_that_fails_marks_a_healthy_model_and_leaves_it_in_service(local, staff, api, status):
    health.restore("one")
    operator = staff("operator")
    for _ in range(health.IN_A_ROW):
        local.script("one", fails(status, "no"))
        page = operator.post(reverse("health"), {"test": "one"}, follow=True)
    assert [(row.state, row.tone) for row in page.context["rows"]] == [("failing", "warn")]
    assert api.route(model="one")["selected"]["item"] == "one"
