import pytest

from rules.catalog.presets import PRESETS, preset_at
from tests.rules.admin.pages import ITEMS, errors, inputs, live_entry, submit, version

pytestmark = pytest.mark.one_database
PROVIDERS = "/admin/catalog/provider/"
ADD = f"{PROVIDERS}add/"


@pytest.mark.parametrize(
    ("typed", "saved"),
    [
        (
            {"vendor": "anthropic"},
            {"base_url": "https://api.anthropic.com/v1", "protocol": "messages", "api_key_env": "ANTHROPIC_API_KEY"},
        ),
        (
            {"vendor": "bedrock", "region": "eu-west-1"},
            {"base_url": "https://bedrock-runtime.eu-west-1.amazonaws.com", "protocol": "converse"}
            | {"auth": "aws", "region": "eu-west-1"},
        ),
        (
            {"vendor": "vertex-claude", "project": "p1", "region": "eu"},
            {"base_url": "https://aiplatform.eu.rep.googleapis.com/v1/projects/p1/locations/eu/publishers/anthropic"}
            | {"protocol": "messages", "auth": "google"},
        ),
        (
            {"vendor": "azure-foundry", "resource": "acme", "auth": "azure"},
            {"base_url": "https://acme.services.ai.azure.com/openai/v1", "protocol": ["chat", "responses"]}
            | {"auth": "azure"},
        ),
        ({"vendor": "ollama"}, {"base_url": "http://localhost:11434/v1"}),
    ],
)
def test_a_vendor_settles_the_address_and_the_protocol(operator, typed, saved):
    vendor = typed["vendor"]
    submit(operator, ADD, **typed)
    assert live_entry("providers", vendor) == {"id": vendor, "name": PRESETS[vendor].name, **saved}
    before, page = version(), operator.get(url := f"{PROVIDERS}{vendor}/change/")
    assert inputs(page)["vendor"] == [vendor]
    assert (submit(operator, url, page).status_code, version()) == (302, before)


def test_every_presets_address_is_recognised_as_its_own():
    for preset in PRESETS.values():
        values = {"region": "us-east5", "project": "p", "resource": "r", **preset.usual}
        assert preset_at(preset.base_url(values)) is preset


@pytest.mark.parametrize(
    ("typed", "field"),
    [
        ({"vendor": "bedrock"}, "region"),
        ({"vendor": "azure", "resource": "https://acme.openai.azure.com"}, "resource"),
        ({"vendor": "vllm", "server": "gpu-1"}, "server"),
        ({}, "id"),
        ({"id": "system"}, "id"),
        ({"id": "p", "auth": "aws"}, "region"),
        ({"id": "p", "retries": "11"}, "retries"),
        ({"id": "p", "headers__name": "Authorization", "headers__value": "x"}, "headers"),
        ({"vendor": "bedrock", "region": "us-east-1", "api_key": "k"}, "api_key"),
    ],
)
def test_a_bad_provider_is_refused_at_its_field(operator, typed, field):
    assert list(errors(submit(operator, ADD, **typed))) == [field]


def test_an_existing_provider_speaks_chat_until_its_vendor_is_chosen(operator, set_policy):
    set_policy(providers=[{"id": "acme", "base_url": "https://api.anthropic.com/v1"}], items=ITEMS)
    url = f"{PROVIDERS}acme/change/"
    assert "Choose the vendor Anthropic" in operator.get(url).text
    submit(operator, url, name="Renamed")
    assert "protocol" not in live_entry("providers", "acme")
    submit(operator, url, vendor="anthropic")
    assert live_entry("providers", "acme")["protocol"] == "messages"


def test_every_setting_is_typed_and_survives_a_save(operator):
    typed = {"id": "own", "base_url": "https://own.test/v1", "cache": "1h", "auth": "aws", "region": "us-east-1"}
    lists = {"protocol": "messages", "other_protocols": ["chat"], "drop": "user, web_search", "retries": "0"}
    submit(operator, ADD, headers__name="Anthropic-Beta", headers__value="a,b", **typed, **lists)
    saved = {"protocol": ["messages", "chat"], "drop": ["user", "web_search"], "retries": 0}
    assert live_entry("providers", "own") == typed | saved | {"headers": {"anthropic-beta": "a,b"}}
    before = version()
    assert (submit(operator, f"{PROVIDERS}own/change/").status_code, version()) == (302, before)
