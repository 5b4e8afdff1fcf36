from tests.billing.world import ITEMS
from tests.support.browser import sign_in

WALLET = "billing/wallet/open/?project=shop&user=ann"
PAGES = [WALLET, "billing/wallet/", "billing/entry/", "money/paused/", "money/statements/", "keys/1/"]
SPILLS = "[...document.querySelectorAll('html, .rp-page')].some(each => each.scrollWidth > each.clientWidth + 1)"


def test_credits_are_granted_once_from_a_phone_and_no_page_spills_over(embedded, page):
    embedded.publish({"providers": [{"id": "acme"}], "items": ITEMS})
    embedded.api.put("/v1/projects/shop", {"prepaid": True})
    assert embedded.api.route(model="dollar", project="shop", user_id="ann")["status"] == "paused"
    page.set_viewport_size({"width": 375, "height": 700})
    sign_in(page, embedded.url, embedded.create_user("operator"))
    page.goto(f"{embedded.url}/admin/money/paused/")
    page.click(".rp-table >> text=Wallet")
    page.fill("[name=credits]", "0.5")
    page.fill("[name=reason]", "Goodwill")
    # The first click's request arrives, and the second click makes the browser drop its answer.
    page.evaluate("fetch('', {method: 'POST', body: new FormData(id_reason.form)}).then(reply => reply.status)")
    page.get_by_role("button", name="Book it").click()
    page.wait_for_selector("#grants")
    assert embedded.api.get("/v1/projects/shop/wallets/ann")["balance_credits"] == "0.5"
    decision = embedded.api.route(model="dollar", project="default")["id"]
    embedded.api.post(f"/v1/decisions/{decision}/usage", {"usage": {"prompt_tokens": 987_654_321}})
    for address in (*PAGES, "?tab=spend", f"audit/result/{decision}/"):
        assert page.goto(f"{embedded.url}/admin/{address}").ok
        assert not page.evaluate(SPILLS), address
