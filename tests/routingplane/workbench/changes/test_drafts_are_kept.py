import pytest

from rules import publish, workflow
from rules.models import Rule
from tests.routingplane.workbench.changes.test_pages import confirm, upload, url
from tests.rules.admin.pages import submit

pytestmark = pytest.mark.one_database
ITEMS = [{"id": key, "provider": "acme"} for key in "ab"]


@pytest.fixture
def colleague(set_policy, staff):
    """Versions 2 and 3 are published, and this person's new rule waits in the draft."""
    for model in "ab":
        set_policy(items=ITEMS, rules=[{"id": "main", "target": {"model": model}}])
    workflow.configure(enabled=True, second_person=True)
    client = staff("operator", "approver")
    assert submit(client, "/admin/rules/rule/add/", name="Waiting", model="a").status_code == 302
    return client


def test_a_roll_back_lists_what_the_draft_would_lose_and_the_history_keeps_the_loss(colleague, staff):
    client = staff("operator")
    warning = client.post(url("roll_back", 2), {"live": 3}, follow=True)
    assert [each.title for each in warning.context["lost"]] == ['rule "Waiting" (waiting)']
    assert f"A draft by {colleague.user.username} is waiting" in warning.text
    assert Rule.objects.filter(id="waiting").exists()

    client.post(url("roll_back", 2), {"live": 3, "seen": warning.context["seen"]})
    assert not Rule.objects.filter(id="waiting").exists()
    assert f"replaced a draft by {colleague.user.username}: Rolled back to version 2" in client.get(url("history")).text


def test_uploading_the_live_policy_over_a_draft_warns_and_does_not_claim_that_nothing_changed(colleague, staff):
    client = staff("operator")
    shown = upload(client, client.get(url("export_version", 3)).content)
    assert [each.id for each in shown.context["lost"]] == ["waiting"]
    history = confirm(client, shown).text
    assert f"replaced a draft by {colleague.user.username}: Uploaded" in history
    assert "Nothing changed" not in history


def test_an_editor_cannot_approve_under_a_new_name(colleague):
    colleague.user.username = "someone-else"
    colleague.user.save()
    reply = colleague.post(url("approve_draft"), {"seen": publish.draft_digest()}, follow=True)
    assert "someone else must approve" in reply.text
    assert not workflow.state().approved_by


def test_a_published_upload_has_its_own_author_its_label_and_the_reviewers_note(colleague, staff):
    uploader, approver = staff("operator"), staff("approver")
    shown = upload(uploader).context
    uploader.post(url("apply_upload"), {name: shown[name] for name in ("document", "seen", "filename")})
    seen = {"seen": publish.draft_digest()}
    approver.post(url("approve_draft"), seen | {"note": "Prices checked"})
    colleague.post(url("publish_draft"), seen)

    version, names = publish.newest(), [each.user.username for each in (uploader, approver, colleague)]
    assert [version.author, version.approved_by, version.published_by] == names
    assert version.note.splitlines() == [f"{names[0]}: Uploaded policy.yaml", f"{names[1]}: Approved: Prices checked"]


def test_an_upload_names_all_its_faults_with_the_values_allowed(staff):
    text = b"format: 1\nitems:\n  - {id: a, provider: p, tier: huge}\n  - {id: b, provider: p, contxt_window: 5}\n"
    first, second = upload(staff("operator"), text).context["form"].non_field_errors()
    assert first.startswith("policy.yaml, line 3:")
    assert "(at items[0].tier). It may be" in first
    assert "craft" in first
    assert second.startswith("policy.yaml, line 4:")
    assert second.endswith('(at items[1].contxt_window). Did you mean "context_window"?')
