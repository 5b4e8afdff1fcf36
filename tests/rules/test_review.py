import pytest

from routingplane.core.errors import Conflict, Forbidden, Stale
from rules import draft, publish, workflow
from rules.catalog import service
from rules.catalog.models import Item
from rules.models import Rule
from rules.tasks import refresh_policy


@pytest.fixture(autouse=True)
def _reviewed(set_policy):
    set_policy(items=[{"id": key, "provider": "acme"} for key in "abc"], rules=[{"id": "r", "target": {"model": "a"}}])
    workflow.configure(enabled=True, second_person=True)


def point_at(model, author="ann"):
    with publish.editing(author):
        Rule.objects.update(target={"model": model})
    return publish.draft_digest()


def served(api):
    return api.route(model="auto")["selected"]["item"]


def test_a_draft_goes_live_once_a_second_person_has_approved_it(api):
    seen = point_at("b")
    with pytest.raises(Forbidden, match="second person"):
        workflow.publish_draft("ann", seen)
    with pytest.raises(Forbidden, match="someone else"):
        workflow.approve("ann", seen)
    workflow.approve("bob", seen)
    assert served(api) == "a"
    version = workflow.publish_draft("cy", seen, "Cheaper")
    assert served(api) == "b"
    assert (version.author, version.approved_by, version.published_by, version.note) == ("ann", "bob", "cy", "Cheaper")
    assert workflow.state().editors == []


def test_any_further_edit_cancels_the_approval_even_one_that_is_undone():
    workflow.approve("bob", seen := point_at("b"))
    point_at("c")
    assert point_at("b") == seen
    with pytest.raises(Forbidden):
        workflow.publish_draft("ann", seen)


def test_plain_sql_cancels_the_approval_and_is_not_published_by_the_refresh(api):
    workflow.approve("bob", point_at("b"))
    Rule.objects.update(target={"model": "c"})
    refresh_policy()
    with pytest.raises(Forbidden):
        workflow.publish_draft("ann", publish.draft_digest())
    assert served(api) == "a"


@pytest.mark.parametrize(
    "step",
    [lambda seen: workflow.approve("bob", seen), lambda seen: workflow.publish_draft("bob", seen), workflow.discard],
)
def test_nobody_acts_on_changes_that_they_have_not_seen(step):
    seen = point_at("b")
    point_at("c")
    with pytest.raises(Stale):
        step(seen)


def test_discarding_restores_the_live_policy_even_from_broken_rows():
    point_at("b")
    Rule.objects.create(id="broken", target={"model": "gone"})
    workflow.discard(publish.draft_digest())
    assert publish.digest(draft.read()) == publish.newest().digest


def test_the_api_can_only_write_the_draft(api):
    policy = api.get("/v1/policy").json()
    policy["rules"][0]["target"] = {"model": "b"}
    assert api.put("/v1/policy", policy).status_code == 202
    assert (served(api), draft.read().rules[0].target.model) == ("a", "b")


def test_a_whole_document_does_not_overwrite_someone_elses_draft(api):
    seen = point_at("b")
    reply = api.put("/v1/policy", api.get("/v1/policy").json())
    assert (reply.status_code, reply.json()["error"]["code"]) == (409, "draft_waiting")
    assert publish.draft_digest() == seen


def test_a_roll_back_waits_for_review_too(api):
    assert publish.roll_back(1, "ann").drafted
    assert served(api) == "a"


def test_a_restart_with_new_variables_does_not_publish_the_draft(api, monkeypatch):
    point_at("b")
    monkeypatch.setenv("AUTO_MODEL_TRIAL_COUNT", "3")
    publish.adopt_environment()
    assert served(api) == "a"


def test_taking_a_model_out_of_service_is_immediate(api):
    service.switch(Item, ["a"], in_service=False)
    assert served(api) == "b"


def test_switching_review_off_is_no_way_round_it():
    seen = point_at("b")
    with pytest.raises(Forbidden, match="administrator"):
        workflow.configure(enabled=True, second_person=False)
    with pytest.raises(Conflict, match="Publish or discard"):
        workflow.configure(enabled=False, second_person=False, by_administrator=True)
    workflow.discard(seen)
    workflow.configure(enabled=False, second_person=False, by_administrator=True)
    assert not workflow.state().enabled
