"""What holds for every form of the admin, tried on forms of Django's, of the policy's and of a page of our own."""

import pytest
from playwright.sync_api import expect

from tests.rules.policies import ITEMS, rule
from tests.support.browser import sign_in

FORMS = [
    ("/admin/auth/user/1/change/", "email", "ann@example.com"),
    ("/admin/rules/task/add/", "name", "summarise"),
    ("/admin/playground/", "user_id", "ann"),
]
PAGES = [
    *(f"rules/{table}/" for table in ("rule", "rule/everyone/change", "settings", "tiermodel", "preference/add")),
    *(f"catalog/{table}/" for table in ("item", "item/haiku/change", "virtualmodel/add", "provider/add")),
    *(f"policy/{name}/" for name in ("history", "history/2", "draft", "upload")),
    *("playground/", "shadow-rules/", "health/"),
]


@pytest.fixture(scope="module")
def login(embedded):
    embedded.publish({"providers": [{"id": "p"}], "items": ITEMS, "rules": [rule("everyone", "haiku")]})
    return embedded.create_user()


def posts_to(page, path):
    sent = []
    page.on("request", lambda request: request.method == "POST" and path in request.url and sent.append(request))
    return sent


def test_a_form_outlives_its_sign_in_and_a_double_click_sends_it_once(embedded, page, login):
    sign_in(page, embedded.url, login)
    other_tab = page.context.new_page()
    for path, name, text in FORMS:
        page.goto(embedded.url + path)
        sent, field = posts_to(page, path), page.locator(f"#content [name={name}]")
        field.fill(text)
        page.context.clear_cookies()
        field.press("Enter")
        expect(page.locator("#signed-out")).to_be_visible()
        assert (sent, field.input_value()) == ([], text)

        sign_in(other_tab, embedded.url, login)
        with page.expect_navigation() as navigation:
            field.evaluate("({form}) => { form.requestSubmit(); setTimeout(() => form.requestSubmit()) }")
        assert (navigation.value.status, len(sent)) == (200, 1)
        assert f"{name}={text.replace('@', '%40')}" in sent[0].post_data


def test_after_back_a_list_shows_the_values_that_it_would_save(embedded, page, login):
    sign_in(page, embedded.url, login)
    page.goto(f"{embedded.url}/admin/rules/rule/")
    page.get_by_label("Priority of everyone").fill("7")
    page.goto(f"{embedded.url}/admin/playground/")
    page.go_back()
    expect(page.get_by_label("Priority of everyone")).to_have_value("0")


def test_the_policys_pages_fit_a_phone(embedded, page, login):
    page.set_viewport_size({"width": 375, "height": 740})
    sign_in(page, embedded.url, login)
    too_wide = []
    for path in PAGES:
        assert page.goto(f"{embedded.url}/admin/{path}").status == 200, path
        if page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth"):
            too_wide.append(path)
    assert too_wide == []
