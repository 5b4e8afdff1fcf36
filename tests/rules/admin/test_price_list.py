import subprocess
import sys

import pytest

from rules.catalog.models import Item
from rules.catalog.prices import catalogue, differences
from rules.engine.document import Band, Rates
from tests.rules.admin.pages import errors, live_entry, said, submit, version

pytestmark = pytest.mark.one_database
MODELS = "/admin/catalog/item/"


def test_a_search_leads_to_a_filled_form_that_adds_model_and_provider_in_one_version(operator):
    rows = operator.get(f"{MODELS}catalogue/", {"q": "Anthropic sonnet-4-5"}).context["rows"]
    url, before = rows[0]["url"], version()
    submit(operator, url)
    item = live_entry("items", "claude-sonnet-4-5")
    assert (item["capabilities"], item["max_output"]) == (["tools", "vision", "reasoning"], 64_000)
    assert live_entry("providers", "anthropic")["protocol"] == "messages"
    assert (item["provider"], item["context_window"], version()) == ("anthropic", 200_000, before + 1)
    assert (item["price"]["input"], item["price"]["cache_read"]) == ("3", "0.3")
    assert (item["price"]["above"][0]["tokens"], item["price"]["above"][0]["output"]) == (200_000, "22.5")


@pytest.mark.parametrize(
    ("listing", "category", "price"),
    [("text-embedding-3-small", "embedding", ("0.02", "0")), ("gpt-image-1", "image", ("5", "40"))],
)
def test_a_model_from_the_catalogue_gets_its_category(operator, listing, category, price):
    submit(operator, f"{MODELS}add/?seller=openai&listing={listing}")
    item = live_entry("items", listing)
    assert (item["category"], item["price"]["input"], item["price"]["output"]) == (category, *price)


def test_capabilities_that_the_catalogue_lacks_must_be_checked(operator):
    assert list(errors(submit(operator, f"{MODELS}add/?seller=openai&listing=davinci-002"))) == ["checked"]


def test_a_model_with_no_price_there_stays_unpriced(operator):
    seller, listing = next(pair for pair in catalogue().search("") if not pair[1].price)
    url = f"{MODELS}add/?seller={seller.id}&listing={listing.id}"
    assert "stays unpriced" in operator.get(url).text
    submit(operator, url, checked="on", id="new")
    assert "price" not in live_entry("items", "new")


def test_names_match_exactly_but_for_a_release_date():
    listed = catalogue()
    anthropic = listed.seller_of("mine", "https://api.anthropic.com/v1")
    assert listed.find(anthropic, "claude-sonnet-4-5-20250929").id == "claude-sonnet-4-5"
    assert listed.find(anthropic, "claude-sonnet-4-5-foo") is None
    assert listed.find(listed.sellers["aws"], "eu.anthropic.claude-sonnet-4-5-20250929-v1:0").price["input"] == "3.3"
    assert listed.find(listed.sellers["deepseek"], "deepseek-chat").price["output"] == "1.1"
    assert listed.seller_of("ollama", "http://localhost:11434/v1") is None


def test_rates_that_come_to_the_same_charge_do_not_differ():
    spelt = Rates(input=3, output=15, cache_read=0.3, above=[Band(9, input=6, output=15, cache_read=0.6)])
    assert not differences(Rates(input=3, output=15, cache_read=0.3, above=[Band(9, input=6)]), spelt)
    assert differences(Rates(input=3, output=15), Rates(input=3, output=15, cache_read=0.3)) == [
        ("Cache read", "3", "0.3")
    ]


def test_differing_prices_are_listed_and_taken_only_as_they_were_shown(operator, set_policy):
    items = [
        {"id": "old", "provider": "openai", "model": "gpt-5", "price": {"input": 2, "output": 10}},
        {"id": "own", "provider": "openai", "model": "my-fine-tune", "price": {"input": 2, "output": 10}},
    ]
    set_policy(providers=[{"id": "openai"}], items=items)
    page = operator.get(f"{MODELS}prices/").context
    assert ([each.item.id for each in page["differing"]], [each.id for each in page["unlisted"]]) == (["old"], ["own"])
    submit(operator, f"{MODELS}old/change/", price_input="2.5")
    assert "has changed since" in said(operator.post(f"{MODELS}prices/", {"seen": page["differing"][0].seen}))
    operator.post(f"{MODELS}prices/", {"seen": operator.get(f"{MODELS}prices/").context["differing"][0].seen})
    assert Item.objects.get(id="old").price == {"input": "1.25", "output": "10", "cache_read": "0.125"}
    assert not operator.get(f"{MODELS}prices/").context["differing"]


def test_reading_the_catalogue_leaves_it_out_of_the_process():
    code = "import sys, rules.catalog.prices as p; print(len(p.catalogue().sellers) > 9, 'genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "True False\n"
