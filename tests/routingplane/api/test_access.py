from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import CommandError, call_command
from django.test import Client

from routingplane.access.models import ApiKey
from routingplane.core.errors import Unavailable
from tests.support.inprocess import Api


@pytest.fixture(autouse=True)
def _two_projects(api, set_policy):
    set_policy(items=[{"id": "m", "provider": "acme"}, {"id": "n", "provider": "acme"}])
    for project in ("ours", "theirs"):
        api.put(f"/v1/projects/{project}", {"webhook_url": "https://hooks.example/T0/secret"})


@pytest.mark.parametrize("header", [None, "Bearer", "Bearer rp-wrong", "Basic abc", "Bearer é"])
def test_no_key_or_a_bad_one_is_401(header):
    reply = Client().post("/v1/route", headers={"Authorization": header} if header else {})
    assert (reply.status_code, reply.json()["error"]["code"]) == (401, "invalid_api_key")


def test_a_key_is_stored_only_as_a_digest(api):
    assert api.key not in str(list(ApiKey.objects.values()))


def test_an_expired_or_revoked_key_is_refused():
    assert Api(expires_at=datetime.now(UTC) - timedelta(seconds=1)).get("/v1/models").status_code == 401
    service = Api("service")
    assert service.get("/v1/models").status_code == 200
    call_command("key", "revoke", service.key[:9])
    assert service.get("/v1/models").status_code == 401


def test_a_key_over_its_rate_limit_is_told_when_to_come_back():
    limited = Api("service", rate_limit=2, id=987_654)
    replies = [limited.post("/v1/route") for _ in range(3)]
    assert [reply.status_code for reply in replies] == [200, 200, 429]
    assert 1 <= int(replies[2]["Retry-After"]) <= 60


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--role", "operator", "--project", "ours"], "cannot be bound"),
        (["--role", "service", "--project", "nowhere"], "nowhere"),
        (["--role", "service", "--rate-limit", "0"], "Leave it out for no limit"),
    ],
)
def test_a_key_that_makes_no_sense_is_not_made(arguments, cause):
    with pytest.raises(CommandError, match=cause):
        call_command("key", "create", "odd", *arguments)
    assert not ApiKey.objects.filter(name="odd").exists()


def test_the_list_of_keys_shows_a_rate_limit(capsys):
    call_command("key", "create", "slow", "--role", "service", "--rate-limit", "90")
    call_command("key", "list")
    assert capsys.readouterr().out.splitlines()[-1].split("\t")[1:] == ["service", "-", "90/min", "active", "slow"]


def test_a_bound_key_routes_in_its_own_project_alone():
    bound = Api("service", "ours")
    assert bound.route()["project"] == "ours"
    refused = bound.post("/v1/route", {"project": "theirs"})
    assert (refused.status_code, refused.json()["error"]["param"]) == (403, "project")
    assert bound.get("/v1/decisions?project=theirs").status_code == 403


def test_another_projects_objects_do_not_exist_for_a_bound_key(api):
    api.put("/v1/projects/theirs/budgets/all", {"cap_usd": 1})
    theirs, bound = api.route(project="theirs")["id"], Api("service", "ours")
    ours = bound.route()["id"]
    for path in (f"decisions/{theirs}", "projects/theirs", "projects/theirs/budgets", "projects/theirs/budgets/all"):
        assert bound.get(f"/v1/{path}").status_code == 404
    for action, body in {"cancel": {}, "escalate": {}, "feedback": {"score": 1}, "usage": {"outcome": "error"}}.items():
        assert bound.post(f"/v1/decisions/{theirs}/{action}", body).status_code == 404
    assert [each["id"] for each in bound.get("/v1/decisions").json()["data"]] == [ours]
    assert [each["id"] for each in Api("analyst", "ours").get("/v1/projects").json()["data"]] == ["ours"]
    assert [bound.get(path).status_code for path in ("/v1/projects", "/v1/projects/ours")] == [403, 403]


def test_only_an_operator_sees_a_webhook(api):
    assert api.get("/v1/projects/ours").json()["webhook_secret"].startswith("whsec_")
    shown = Api("analyst").get("/v1/projects/ours").json()
    assert (shown["webhook_url"], shown["webhook_secret"]) == (None, None)


def test_a_service_writes_preferences_but_never_the_override(api):
    path, service = "/v1/users/org/7/preferences", Api("service")
    api.put(path, {"override": {"chat": "n"}, "override_enabled": True})
    kept = service.put(path, {"defaults": {"agent": "m"}}).json()
    assert kept == {"defaults": {"agent": "m"}, "override": {"chat": "n"}, "override_enabled": True, "tiers": {}}
    assert service.put(path, kept).status_code == 200
    assert service.put(path, {"override_enabled": False}).status_code == 403
    assert service.put(path, {"override": {"chat": "m"}}).status_code == 403
    assert Api("service", "ours").put(path, {}).status_code == 403
    assert service.route(user_id="org/7")["selected"]["item"] == "n"


@pytest.mark.parametrize(
    ("choices", "asked"),
    [
        ({"defaults": {"chat": "n"}}, {}),
        ({"override": {"chat": "n"}, "override_enabled": True}, {}),
        ({"tiers": {"craft": "n"}}, {"model": "craft"}),
    ],
)
def test_a_dry_run_shows_a_bound_key_no_preference_of_a_user_outside_its_project(api, set_policy, choices, asked):
    set_policy(items=[{"id": "m", "provider": "acme"}, {"id": "n", "provider": "acme"}], tiers={"craft": "m"})
    assert api.put("/v1/users/ann/preferences", choices).status_code == 200
    ours = Api("service", "ours")

    def tried(key, user):
        answer = key.route(user_id=user, dry_run=True, explain=True, **asked)
        return answer["selected"]["item"], answer["why"], answer["trace"]

    api.route(user_id="ann", project="theirs")
    assert tried(Api("service"), "ann")[0] == "n"
    assert tried(ours, "ann") == tried(ours, "nobody")
    assert tried(ours, "ann")[0] == "m"
    assert ours.route(user_id="ann", **asked)["selected"]["item"] == "n"
    assert tried(ours, "ann")[0] == "n"


def test_a_bound_keys_dry_run_goes_on_without_preferences_while_the_database_is_away(api, monkeypatch):
    api.put("/v1/users/ann/preferences", {"defaults": {"chat": "n"}})
    ours = Api("service", "ours")
    assert ours.route(user_id="ann")["selected"]["item"] == "n"
    assert ours.route(user_id="ann", dry_run=True)["selected"]["item"] == "n"

    def away(*_):
        raise Unavailable("The database is away.")

    monkeypatch.setattr("routingplane.pipeline.routing.is_stranger", away)
    assert ours.route(user_id="ann", dry_run=True)["selected"]["item"] == "m"
