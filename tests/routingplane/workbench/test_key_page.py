import re

from django.utils.html import strip_tags

from routingplane.access.models import ApiKey
from routingplane.audit import writer
from tests.rules.admin.pages import ITEMS
from tests.support.browser import sign_in
from tests.support.inprocess import Api


def test_a_keys_page_shows_its_own_spend_budgets_and_decisions(api, staff, set_policy):
    set_policy(items=ITEMS)
    laptop, other = Api("service", "default", metadata={"team": "maps"}), Api("service")
    key = ApiKey.objects.get(prefix=laptop.key[:9])
    for name, terms in {
        "each key": {"per_key": True, "caps": {key.public_id: 4}},
        "maps team": {"only": {"metadata": {"team": ["maps"]}}},
        "mail team": {"only": {"metadata": {"team": ["mail"]}}},
    }.items():
        assert api.put(f"/v1/projects/default/budgets/{name}", {"cap_usd": 10, **terms}).status_code == 200
    decisions = [caller.route(model="haiku")["id"] for caller in (laptop, other)]
    for decision in decisions:
        api.post(f"/v1/decisions/{decision}/usage", {"usage": {"input_tokens": 1_000_000, "output_tokens": 0}})
    writer.drain()

    page = staff("analyst").get(f"/admin/keys/{key.pk}/").text
    text = re.sub(r"\s+", " ", strip_tags(page.replace("><", "> <")))
    assert "This month $1.00 1 call" in text
    assert "each key this key alone $4.00 25%" in text
    assert "maps team other keys too $10.00 10%" in text
    assert [each in page for each in (*decisions, "mail team", ">Rotate<")] == [True, False, False, False]


def test_a_double_click_makes_one_key_and_shows_its_secret(embedded, page):
    sign_in(page, embedded.url, embedded.create_user("operator"))
    page.goto(f"{embedded.url}/admin/access/apikey/add/")
    page.fill("[name=name]", "clicked twice")
    page.get_by_role("button", name="Add a model").click()
    page.select_option("[name='models.model']", "auto")
    # The first click's request arrives, and the second click makes the browser drop its answer.
    page.evaluate("fetch('', {method: 'POST', body: new FormData(editing)}).then(reply => reply.status)")
    page.get_by_role("button", name="Make the key").click()
    assert embedded.client(page.inner_text("#secret")).get("/v1/models")["data"][0]["id"] == "auto"
    assert [each["models"] for each in embedded.api.get("/v1/keys?name=clicked+twice")["data"]] == [["auto"]]

    page.get_by_role("link", name="Done").click()
    page.get_by_role("link", name="Rotate").click()
    page.get_by_role("button", name="Rotate").click()
    rotated = embedded.client(page.inner_text("#secret"))
    assert rotated.get("/v1/models").status == 200
    page.get_by_role("link", name="Done").click()
    page.get_by_role("button", name="Revoke").click()
    page.get_by_role("button", name="Yes, revoke").click()
    page.get_by_text("Revoked API key").wait_for()
    assert rotated.get("/v1/models").status == 401
