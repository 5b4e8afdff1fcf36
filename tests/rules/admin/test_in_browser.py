import pytest
from playwright.sync_api import expect

from tests.rules.admin.pages import ITEMS
from tests.support.browser import sign_in
from tests.support.processes import eventually

RULE = {"id": "everyone", "name": "Everyone", "target": {"model": "sonnet"}}


@pytest.fixture(scope="module")
def logins(embedded):
    return {role: embedded.create_user(role) for role in ("operator", "analyst")}


@pytest.fixture(autouse=True)
def _policy(embedded):
    embedded.publish({"providers": [{"id": "acme"}], "items": ITEMS, "rules": [RULE], "tiers": {"lite": "haiku"}})


def served(deployment, **request):
    return deployment.api.route(model="auto", **request)["selected"]["item"]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def save(page):
    with page.expect_navigation():
        press(page, "Save")


def start_rule(page, url, name, toolset="fal_image"):
    page.goto(f"{url}/admin/rules/rule/")
    page.get_by_role("link", name="Add a rule").click()
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Priority", exact=True).fill("10")
    page.get_by_label("Add a condition").select_option("Toolsets")
    page.keyboard.type(toolset)


def test_an_operator_saves_a_rule_a_service_gets_its_model_and_an_analyst_finds_out_why(embedded, page, logins):
    sign_in(page, embedded.url, logins["operator"])
    start_rule(page, embedded.url, "Image tools")
    page.select_option("[name=model]", "flash")
    save(page)
    expect(page.get_by_text('Added rule "Image tools": live as version')).to_be_visible()
    expect(page.locator("#result_list tbody tr").first).to_contain_text("uses fal_image → Flash")

    decision = embedded.client(embedded.create_key("service")).route(model="auto", toolsets=["fal_image"])
    assert decision["selected"]["item"] == "flash"

    sign_in(page, embedded.url, logins["analyst"])
    eventually(lambda: decision["id"] in embedded.api.get("/v1/decisions").text, 10)
    page.locator("a[href$='/audit/result/']").first.click()
    page.locator(f"table a[href*='{decision['id']}']").first.click()
    expect(page.locator("#content")).to_contain_text('"Image tools" matched toolset fal_image')


def test_a_weighted_rule_is_built_without_json_previewed_published_and_rolled_back(embedded, page, logins):
    request = {"toolsets": ["fal_video"], "user_id": "splitter"}
    earlier = [embedded.api.route(model="auto", **request) for _ in range(5)]
    eventually(lambda: len(embedded.api.get("/v1/decisions?user_id=splitter")["data"]) == 5, 10)
    sign_in(page, embedded.url, logins["operator"])
    start_rule(page, embedded.url, "Split", "fal_video")
    page.get_by_label("Split by weight").check()
    rows = page.locator("[data-rows=weights] tbody tr")
    for row, model, weight in ((rows.nth(0), "haiku", "7"), (rows.nth(1), "flash", "3")):
        row.get_by_label("Model").select_option(model)
        row.get_by_label("Weight").fill(weight)
    expect(rows.locator("output")).to_have_text(["70%", "30%"])
    expect(page.locator("#words")).to_have_text("uses fal_video → Haiku 70%, Flash 30%")

    with page.context.expect_page() as opened:
        press(page, "Preview impact")
    expect(opened.value.locator("#changed strong")).to_have_text("5", timeout=20_000)
    assert served(embedded, **request) == "sonnet"

    save(page)
    expect(page.get_by_text("live as version")).to_be_visible()
    assert served(embedded, **request) in ("haiku", "flash")
    page.locator("a[href$='/policy/history/']").first.click()
    press(page, f"Roll back to version {earlier[0]['policy_version']}")
    eventually(lambda: served(embedded, **request) == "sonnet", 2)


def test_a_removed_condition_is_gone_and_rows_keep_the_order_they_are_given(embedded, page, logins):
    sign_in(page, embedded.url, logins["operator"])
    start_rule(page, embedded.url, "Ordered")
    page.locator("[data-conditions=when]").get_by_label("Remove the condition Toolsets").click()
    page.get_by_label("Add an exception").select_option("User is in trial")
    page.select_option("[name=model]", "flash")
    fallbacks = page.locator("[data-rows=fallbacks]")
    for model in ("haiku", "sonnet"):
        fallbacks.get_by_role("button", name="Add a model").click()
        fallbacks.get_by_label("Model").last.select_option(model)
    fallbacks.get_by_label("Move up").last.click()
    save(page)
    expect(page.locator("#result_list tbody tr").first).to_contain_text("not in trial → Flash (else Sonnet or Haiku)")

    page.get_by_label("Priority of Everyone").fill("20")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.locator("#result_list tbody tr").first).to_contain_text("Everyone")


def test_a_per_token_price_is_questioned_and_then_confirmed(embedded, page, logins):
    sign_in(page, embedded.url, logins["operator"])
    page.goto(f"{embedded.url}/admin/catalog/item/haiku/change/")
    page.get_by_label("Input (USD / 1M tokens)").fill("0.000001")
    save(page)
    expect(page.get_by_role("alert")).to_contain_text("If that is the price per token, type 1.")
    page.get_by_label("Yes, save it as it is").check()
    save(page)
    expect(page.get_by_text("live as version")).to_be_visible()


def test_a_provider_is_added_by_its_vendor_and_pooled_in_a_virtual_model(embedded, page, logins):
    sign_in(page, embedded.url, logins["operator"])
    page.goto(f"{embedded.url}/admin/catalog/provider/add/")
    page.get_by_label("Vendor").select_option("Amazon Bedrock")
    for hidden in ("Base URL", "API key variable", "Azure resource"):
        expect(page.get_by_label(hidden)).to_be_hidden()
    page.get_by_label("Region").fill("eu-west-1")
    save(page)
    expect(page.locator("#result_list")).to_contain_text("https://bedrock-runtime.eu-west-1.amazonaws.com")

    page.goto(f"{embedded.url}/admin/catalog/virtualmodel/add/")
    page.get_by_label("Id", exact=True).fill("support")
    page.get_by_label("The least busy").check()
    page.locator("[data-rows=leastBusy]").get_by_label("Model").first.select_option("haiku")
    save(page)
    assert embedded.api.route(model="support")["selected"]["item"] == "haiku"


def test_an_empty_condition_is_refused_and_a_double_click_makes_one_rule(embedded, page, logins):
    sign_in(page, embedded.url, logins["operator"])
    start_rule(page, embedded.url, "Once", toolset="")
    page.select_option("[name=model]", "flash")
    save(page)
    expect(page.locator(".errorlist")).to_contain_text("Fill in this condition")
    page.locator("[name=when_toolsetInventoryKeys]").fill("fal_image")
    posts = []
    page.on("request", lambda request: request.method == "POST" and "/add/" in request.url and posts.append(request))
    with page.expect_navigation():
        page.get_by_role("button", name="Save", exact=True).evaluate(
            "save => { save.click(); setTimeout(() => save.click()) }"
        )
    assert len(posts) == 1
    assert [rule["id"] for rule in embedded.api.get("/v1/policy")["rules"]] == ["once", "everyone"]


def test_a_form_outlives_its_sign_in_and_after_back_saves_what_it_shows(embedded, page, logins):
    sign_in(page, embedded.url, logins["operator"])
    start_rule(page, embedded.url, "Kept")
    page.select_option("[name=model]", "flash")
    page.context.clear_cookies()
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("you are signed out")
    sign_in(page.context.new_page(), embedded.url, logins["operator"])
    save(page)
    assert served(embedded, toolsets=["fal_image"]) == "flash"

    page.goto(f"{embedded.url}/admin/rules/rule/everyone/change/")
    page.get_by_label("Add a condition").select_option("Users")
    page.keyboard.type("ann")
    page.goto(f"{embedded.url}/admin/rules/rule/")
    page.go_back()
    users = page.locator("[name=when_users]")
    shown = users.is_visible() and users.input_value()
    save(page)
    saved = embedded.api.get("/v1/policy")["rules"][-1]
    assert saved.get("condition") == ({"users": [shown]} if shown else None)


def test_an_analyst_is_offered_no_way_to_write_and_is_refused_on_every_writing_page(embedded, page, logins):
    version = embedded.api.route()["policy_version"]
    sign_in(page, embedded.url, logins["analyst"])
    admin = f"{embedded.url}/admin/"
    page.goto(f"{admin}rules/rule/everyone/change/")
    expect(page.locator("#words")).to_contain_text("every request → Sonnet")
    expect(page.get_by_label("Name", exact=True)).to_be_disabled()
    expect(page.get_by_role("button", name="Save")).to_have_count(0)

    tables = ["rules/rule", "rules/tiermodel", "rules/scenedefault", "rules/agent", "rules/task", "rules/preference"]
    tables += ["catalog/item", "catalog/virtualmodel", "catalog/provider", "access/apikey", "auth/user", "auth/group"]
    tables += ["billing/project", "billing/budget"]
    rows = ["rules/rule/everyone", "rules/tiermodel/lite", "catalog/item/flash", "catalog/provider/acme"]
    pages = [f"{table}/add/" for table in tables] + [f"{row}/{verb}/" for row in rows for verb in ("change", "delete")]
    pages += ["rules/settings/", "catalog/item/prices/", "preview-rule/", "policy/history/1/roll-back/"]
    pages += [f"policy/draft/{verb}/" for verb in ("mode", "approve", "publish", "discard")] + ["policy/upload/apply/"]
    token = page.locator("#editing [name=csrfmiddlewaretoken]").input_value()

    def post(path):
        return page.request.post(admin + path, form={"csrfmiddlewaretoken": token, "post": "yes"}).status

    # The token is good, so each refusal below is for the role.
    assert post("playground/") == 200
    assert {path: post(path) for path in pages} == dict.fromkeys(pages, 403)
    assert embedded.api.route()["policy_version"] == version


def test_an_operator_sees_and_resets_a_trial_that_redis_counts(production, page):
    production.publish({"providers": [{"id": "acme"}], "items": ITEMS, "trial": {"count": 2}})
    assert [production.api.route(user_id="ann")["in_trial"] for _ in range(3)] == [True, True, False]
    eventually(lambda: production.sql("select 1 from trials_trial"), 20)
    sign_in(page, production.url, production.create_user("operator"))
    page.goto(f"{production.url}/admin/trials/trial/")
    expect(page.locator("#result_list")).to_contain_text("used up")
    page.locator("[name=_selected_action]").check()
    page.locator("select[name=action]").first.select_option("reset")
    page.locator("button[name=index]").first.click()
    expect(page.locator("#result_list")).to_contain_text("2 of 2 left")
    assert production.api.route(user_id="ann")["in_trial"]
