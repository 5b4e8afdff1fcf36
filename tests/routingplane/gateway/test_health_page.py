import pytest
from django.urls import reverse

from rules.catalog import health, secrets
from rules.catalog.models import Health, Provider
from tests.routingplane.gateway.providers import fails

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
