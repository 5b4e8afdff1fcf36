"""`make messages` puts right whatever fails here, or says what to translate."""

import os
import shutil

import polib
import pytest
from django.utils import translation

from routingplane.locale import update
from routingplane.workbench.replay import titles
from rules.review.diff import translated_summary


@pytest.fixture(scope="module")
def catalogue():
    return polib.pofile(str(update.CATALOGUE))


def originals(entries):
    return {(each.msgctxt, each.msgid, each.msgid_plural) for each in entries}


def test_the_catalogue_has_exactly_what_is_marked(catalogue):
    if not shutil.which("xgettext") and not os.environ.get("ROUTINGPLANE_TEST_EVERYTHING"):
        pytest.skip("not installed: GNU gettext")
    assert originals(catalogue) == originals(update.extract())


def test_every_entry_is_translated_with_its_placeholders(catalogue):
    assert list(update.faults(catalogue)) == []


def test_the_compiled_file_is_up_to_date(catalogue):
    assert update.COMPILED.read_bytes() == catalogue.to_binary()


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        ({"msgid": "Rule"}, "Not translated"),
        ({"msgid": "a rule", "msgid_plural": "rules", "msgstr_plural": {0: ""}}, "Not translated"),
        ({"msgid": "a rule", "msgid_plural": "rules", "msgstr_plural": {0: "规则", 1: ""}}, "Not translated"),
        ({"msgid": "Rule", "msgstr": "规则", "flags": ["fuzzy"]}, "Fuzzy"),
        ({"msgid": "Rule %(id)s", "msgstr": "规则 %(name)s"}, "Placeholders differ"),
        ({"msgid": "%(used)s%% used", "msgstr": "已用 %(used)s%"}, "Placeholders differ"),
        ({"msgid": "{tokens:,} tokens", "msgstr": "{tokens} 个"}, "Placeholders differ"),
        ({"msgid": "Rule {id}", "msgstr": "规则 {id"}, "Placeholders differ"),
        ({"msgid": "<b>Rule</b>", "msgstr": "<b>规则"}, "Placeholders differ"),
    ],
)
def test_a_bad_entry_is_found(entry, fault):
    assert list(update.faults([polib.POEntry(**entry)])) == [f"{fault}: {entry['msgid']}"]


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("The draft", "草稿"),
        ('Impact of the unsaved rule "{a}", with the rest of the draft', "未保存的规则“{a}”的影响（含草稿的其余部分）"),
        ("policy.yaml", "policy.yaml"),
    ],
)
def test_a_replays_stored_title_is_translated(stored, shown):
    assert titles.translated(stored) == stored
    with translation.override("zh-hans"):
        assert titles.translated(stored) == shown


def test_a_versions_stored_summary_is_translated():
    stored = "changed virtual model coder, added trial, and 1,200 more"
    assert translated_summary(stored) == stored
    with translation.override("zh-hans"):
        assert translated_summary(stored) == "已修改虚拟模型 coder、已添加试用、另有 1,200 项"
