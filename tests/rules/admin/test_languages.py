"""What is shown follows the reader's language. What is stored does not."""

import pytest
from django.utils import translation
from django.utils.translation import trans_real

from rules import publish
from rules.review.diff import diff
from tests.rules.admin.pages import said, submit
from tests.rules.policies import document, rule

CHINESE = {"Accept-Language": "zh-hans"}


@pytest.fixture(autouse=True)
def _marked_catalogue(monkeypatch):
    """In Chinese, each marked string comes back between guillemets, whatever the real catalogue says."""
    monkeypatch.setattr(trans_real.translation("zh-hans"), "gettext", lambda message: f"«{message}»")
    yield
    translation.deactivate()


def test_a_save_is_told_in_the_readers_language_and_recorded_in_english(operator):
    operator.cookies["django_language"] = "zh-hans"
    reply = submit(operator, "/admin/rules/rule/add/", name="Images", model="flash")
    assert "«Added " in said(reply)
    version = publish.newest()
    assert (version.note, version.summary) == ('Added rule "Images"', 'added rule "Images" (images)')


def test_one_readers_lint_is_not_shown_to_a_reader_of_another_language(operator):
    publish.apply(document(rule("all", priority=1), rule("hidden")), "tests")
    assert "«Hidden by" in operator.get("/admin/rules/rule/", headers=CHINESE).text
    assert "«" not in operator.get("/admin/rules/rule/").text


def test_nothing_hides_at_the_end_of_a_long_list_in_any_language(monkeypatch):
    monkeypatch.setattr(trans_real.translation("zh-hans"), "gettext", lambda message: message.replace("more", "更多"))
    with translation.override("zh-hans"):
        (change,) = diff(document(), document(rule("r", users=list("abcdefghij"))))
    assert "更多" in change.after
    assert [each.after for each in change.fields if each.field == "condition.users"] == [", ".join("abcdefghij")]
