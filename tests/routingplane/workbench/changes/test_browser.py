import pytest
from playwright.sync_api import expect

from tests.rules.policies import SAMPLES
from tests.support.browser import sign_in
from tests.support.processes import eventually


def policy(model):
    items = [{"id": key, "provider": "acme", "price": {"input": 1, "output": 2}} for key in ("a", "b")]
    return {"providers": [{"id": "acme"}], "items": items, "rules": [{"id": "main", "target": {"model": model}}]}


@pytest.fixture(scope="module")
def operator(embedded):
    return embedded.create_user("operator")


def served(deployment):
    return deployment.api.route(model="auto")["selected"]["item"]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_an_operator_rolls_back_in_one_click(embedded, page, operator):
    embedded.publish(policy("a"))
    good = embedded.api.route()["policy_version"]
    embedded.publish(policy("b"))
    sign_in(page, embedded.url, operator)
    page.locator("a[href$='/policy/history/']").first.click()
    press(page, f"Roll back to version {good}")
    expect(page.locator("tbody tr").first).to_contain_text(f"Rolled back to version {good}")
    eventually(lambda: served(embedded) == "a", 2)


def test_a_draft_is_approved_by_a_second_person_and_then_published(embedded, page, operator):
    embedded.publish(policy("a"))
    assert served(embedded) == "a"
    sign_in(page, embedded.url, operator)
    page.goto(draft := f"{embedded.url}/admin/policy/draft/")
    page.select_option("[name=mode]", "approval")
    press(page, "Set")

    page.goto(f"{embedded.url}/admin/policy/upload/")
    page.set_input_files("[name=file]", SAMPLES / "policy.yaml")
    press(page, "Show the difference")
    expect(page.locator("#diff")).to_contain_text("Haiku 70%, Flash 30%")
    press(page, "Put in the draft")
    expect(page.get_by_role("button", name="Publish")).to_be_disabled()

    sign_in(page, embedded.url, approver := embedded.create_user("approver"))
    page.goto(draft)
    press(page, "Approve")
    expect(page.locator("#draft")).to_contain_text(f"approved by {approver[0]}")
    assert served(embedded) == "a"

    sign_in(page, embedded.url, operator)
    page.goto(draft)
    page.fill("[name=note]", "Moving to the new models")
    press(page, "Publish")
    expect(page.get_by_text("Moving to the new models")).to_be_visible()
    eventually(lambda: served(embedded) == "sonnet", 2)
