import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from routingplane.workbench.changes.urls import urlpatterns
from rules import draft, publish, workflow
from rules.models import Rule
from tests.rules.policies import SAMPLES
from tests.support.inprocess import Api

pytestmark = pytest.mark.one_database
SAMPLE = (SAMPLES / "policy.yaml").read_bytes()
ITEMS = [{"id": key, "provider": "acme"} for key in "ab"]
READING = {"history", "version", "export_version", "draft"}


@pytest.fixture(autouse=True)
def _versions_two_and_three(set_policy):
    for model in "ab":
        set_policy(items=ITEMS, rules=[{"id": "r", "name": "<b>Main</b>", "target": {"model": model}}])


def url(name, *args):
    return reverse(f"workbench:{name}", args=args)


def url_of(pattern):
    return url(pattern.name, *[2] * len(pattern.pattern.converters))


def upload(client, data=SAMPLE):
    return client.post(url("upload"), {"file": SimpleUploadedFile("policy.yaml", data)})


def confirm(client, shown):
    return client.post(url("apply_upload"), {name: shown.context[name] for name in ("document", "seen")}, follow=True)


@pytest.mark.parametrize("role", ["analyst", "finance", "approver"])
def test_other_roles_may_look_and_are_refused_every_operators_action(staff, role):
    client = staff(role)
    for pattern in urlpatterns:
        if pattern.name in READING:
            assert client.get(url_of(pattern)).status_code == 200
        elif (role, pattern.name) != ("approver", "approve_draft"):
            assert client.post(url_of(pattern)).status_code == 403


def test_an_operator_cannot_approve_and_staff_with_no_role_see_nothing(staff):
    assert staff("operator").post(url("approve_draft")).status_code == 403
    nobody = staff()
    assert {nobody.get(url_of(pattern)).status_code for pattern in urlpatterns} == {403}


def test_a_version_shows_its_diff_with_names_as_text(staff):
    text = staff("analyst").get(url("version", 3)).text
    assert "<del>every request → a</del>" in text
    assert "&lt;b&gt;Main" in text
    assert "<b>Main" not in text


@pytest.mark.parametrize("number", [0, 4, 10**30])
def test_a_version_that_never_was_is_not_found(staff, number):
    assert staff("analyst").get(url("version", number)).status_code == 404


def test_a_roll_back_from_a_stale_page_changes_nothing(staff):
    reply = staff("operator").post(url("roll_back", 2), {"live": "2"}, follow=True)
    assert "The policy is now at version 3" in reply.text
    assert publish.newest().number == 3


def test_an_upload_shows_its_diff_and_applies_only_when_confirmed(staff):
    client = staff("operator")
    shown = upload(client)
    assert "Haiku 70%, Flash 30%" in shown.text
    assert publish.newest().number == 3
    assert "Version 4 is live" in confirm(client, shown).text
    assert [rule.id for rule in draft.read().rules] == ["trial-images", "launch"]


def test_an_upload_is_not_applied_over_a_change_made_since_its_diff(staff, set_policy):
    client = staff("operator")
    shown = upload(client)
    set_policy(items=ITEMS)
    assert "Someone has changed the policy" in confirm(client, shown).text
    assert not Rule.objects.exists()


def test_an_upload_under_review_goes_to_the_draft(staff):
    workflow.configure(enabled=True, second_person=False)
    client = staff("operator")
    assert "A draft is waiting" in confirm(client, upload(client)).text
    assert publish.newest().number == 3


def test_a_broken_upload_names_its_line(staff):
    assert (
        "policy.yaml, line 34: No item has"
        in upload(staff("operator"), SAMPLE.replace(b"model: flash", b"model: x")).text
    )


def test_an_edit_through_ones_own_key_cannot_be_approved_by_oneself(staff):
    workflow.configure(enabled=True, second_person=True)
    client = staff("operator", "approver")
    assert Api(created_by=client.user.username).put("/v1/policy", {"format": 1}).status_code == 202
    reply = client.post(url("approve_draft"), {"seen": publish.draft_digest()}, follow=True)
    assert "someone else must approve" in reply.text
    assert not workflow.state().approved_by


def test_a_draft_broken_by_plain_sql_is_explained_and_can_be_discarded(staff):
    workflow.configure(enabled=True, second_person=False)
    Rule.objects.update(target={"model": "gone"})
    client = staff("operator")
    assert "not a valid policy" in client.get(url("draft")).text
    assert "No draft is waiting" in client.post(url("discard_draft"), {"seen": ""}, follow=True).text
