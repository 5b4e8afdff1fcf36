from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.test import Client
from django.utils import timezone

from routingplane.access import key_management, last_use
from routingplane.access.key_management import KeyChanges, KeyTerms
from routingplane.access.models import ApiKey, KeyEvent

ITEMS = [
    {"id": "one", "provider": "acme", "model": "vendor-one"},
    {"id": "east", "provider": "acme", "model": "twin"},
    {"id": "west", "provider": "acme", "model": "twin"},
]
BAD = [
    ({"name": ""}, "name", "empty"),
    ({"name": "  "}, "name", "one line"),
    ({"name": "a\0b"}, "name", "NUL"),
    ({"name": "x" * 201}, "name", "200"),
    ({"name": None}, "name", "null"),
    ({"role": "admin"}, "role", "admin"),
    ({"project": "nowhere"}, "project", "nowhere"),
    ({"role": "operator", "project": "default"}, "project", "cannot be bound"),
    ({"role": "operator", "user_id": "ann"}, "user_id", "cannot be bound"),
    ({"user_id": "x" * 256}, "user_id", "255"),
    ({"models": ["one", "onne"]}, "models", 'closest is "one"'),
    ({"models": ["twin"]}, "models", "several items"),
    ({"models": ["one"] * 1001}, "models", "1000"),
    ({"models": "one"}, "models", "array"),
    ({"metadata": {"team": "\0"}}, "metadata", "NUL"),
    ({"metadata": {"team": 1}}, "metadata", "str"),
    ({"metadata": {str(n): "" for n in range(65)}}, "metadata", "64"),
    ({"rpm": 0}, "rpm", ">= 1"),
    ({"tpm": 2**40}, "tpm", "<="),
    ({"expires_at": "soon"}, "expires_at", "datetime"),
    ({"expires_at": "9999-12-31T23:59:59-10:00"}, "expires_at", ""),
    ({"budget": 5}, "budget", "Unknown field"),
]


@pytest.fixture(autouse=True)
def _policy(set_policy):
    set_policy(items=ITEMS)


def make(api, **fields):
    reply = api.post("/v1/keys", {"name": "laptop", **fields})
    assert reply.status_code == 201, reply.text
    return reply.json()


def status_with(secret):
    return Client().get("/v1/models", headers={"x-api-key": secret}).status_code


def stored():
    return list(ApiKey.objects.values()), list(KeyEvent.objects.values())


def test_bad_input_is_a_400_that_names_the_field_and_changes_nothing(api):
    key, before = make(api), stored()
    for fields, param, words in BAD:
        for method, path in (("POST", "/v1/keys"), ("PATCH", f"/v1/keys/{key['id']}")):
            reply = api.call(method, path, {"name": "other", "rpm": 7} | fields)
            error = reply.json()["error"]
            assert (reply.status_code, error["param"], words in error["message"]) == (400, param, True), error
    for grace in (-1, "long", 10**12):
        assert api.post(f"/v1/keys/{key['id']}/rotate", {"grace_seconds": grace}).json()["error"]["param"]
    assert stored() == before


@pytest.mark.parametrize("key_id", ["key-999", "1", "key-01", "key-" + "9" * 30])
def test_an_unknown_id_is_a_404(api, key_id):
    assert api.get(f"/v1/keys/{key_id}").status_code == 404


def test_a_change_touches_only_what_it_names_and_null_clears(api):
    key = make(api, models=["vendor-one", "one", "auto"], rpm=5, expires_at="2099-01-01T08:00:00+08:00")
    assert (key["models"], key["expires_at"]) == (["one", "auto"], "2099-01-01T00:00:00Z")
    changed = api.call("PATCH", f"/v1/keys/{key['id']}", {"rpm": None, "user_id": "ann"}).json()
    assert changed | {"key": key["key"]} == key | {"rpm": None, "user_id": "ann"}
    assert KeyEvent.objects.last().detail == 'user_id: none → "ann"; rpm: 5 → none'
    before = stored()
    api.call("PATCH", f"/v1/keys/{key['id']}", {"user_id": "ann"})
    assert stored() == before


def test_a_key_whose_model_was_retired_can_still_be_changed_and_gains_no_other(api, set_policy):
    key = make(api, models=["one"])
    set_policy(items=ITEMS[1:])
    assert Client().get("/v1/models", headers={"x-api-key": key["key"]}).json()["data"] == []
    assert api.call("PATCH", f"/v1/keys/{key['id']}", {"models": ["one", "east"]}).json()["models"] == ["one", "east"]


def test_an_expired_key_is_refused_until_it_is_given_more_time(api):
    key = make(api, expires_at="2020-01-01T00:00:00Z")
    assert (key["status"], status_with(key["key"])) == ("expired", 401)
    api.call("PATCH", f"/v1/keys/{key['id']}", {"expires_at": None})
    assert status_with(key["key"]) == 200


def test_an_old_secret_follows_the_keys_changes_and_ends_with_its_grace_period(api, monkeypatch):
    key = make(api)
    with monkeypatch.context() as patch:
        earlier = timezone.now() - timedelta(seconds=61)
        patch.setattr(timezone, "now", lambda: earlier)
        second = api.post(f"/v1/keys/{key['id']}/rotate", {"grace_seconds": 60}).json()["key"]
    assert status_with(key["key"]) == 401
    third = api.post(f"/v1/keys/{key['id']}/rotate", {"grace_seconds": 60}).json()["key"]
    api.call("PATCH", f"/v1/keys/{key['id']}", {"role": "analyst"})
    assert Client().post("/v1/route", headers={"x-api-key": second}).status_code == 403
    api.call("DELETE", f"/v1/keys/{key['id']}")
    assert [status_with(each) for each in (second, third)] == [401, 401]
    assert api.call("PATCH", f"/v1/keys/{key['id']}", {}).json()["error"]["code"] == "key_revoked"
    assert not [each for each in (key["key"], second, third) if each[9:] in str(stored())]


def test_the_list_filters_pages_and_shows_the_last_use_but_no_secret(api):
    used, expired, revoked = (make(api, user_id="ann", expires_at=at) for at in (None, "2020-01-01T00:00:00Z", None))
    api.call("DELETE", f"/v1/keys/{revoked['id']}")
    status_with(used["key"])
    last_use.write()
    for status, key in (("active", used), ("expired", expired), ("revoked", revoked)):
        (found,) = api.get(f"/v1/keys?user_id=ann&status={status}").json()["data"]
        assert (found["id"], "key" in found) == (key["id"], False)
    assert api.get(f"/v1/keys/{used['id']}").json()["last_used_at"]
    first = api.get("/v1/keys?name=laptop&limit=2").json()
    rest = api.get(f"/v1/keys?name=laptop&cursor={first['next_cursor']}").json()
    assert [each["id"] for each in first["data"] + rest["data"]] == [used["id"], expired["id"], revoked["id"]]


def test_a_person_answers_for_every_key_whose_secret_they_saw_under_any_name(api):
    own, _ = key_management.create(KeyTerms("own", "operator"), "ann")
    key_management.create(KeyTerms("made by own", "operator"), "key own")
    key_management.change(own, KeyChanges(name="renamed"), "bo")
    key_management.rotate(key_management.create(KeyTerms("taken over"), "bo")[0], 0, "ann")
    key_management.create(KeyTerms("not hers"), "bo")
    assert key_management.authors_held_by("ann") == {"key own", "key renamed", "key made by own", "key taken over"}


def test_the_command_does_what_the_api_does(api, capsys):
    def run(*arguments):
        call_command("key", *arguments)
        printed = capsys.readouterr()
        return printed.out.strip(), printed.err

    terms = ("--user", "ann", "--model", "one", "--metadata", "team=a=b", "--rate-limit", "9", "--tpm", "99")
    secret, warning = run("create", "cli", "--role", "service", "--project", "default", *terms)
    (key,) = api.get("/v1/keys?name=cli").json()["data"]
    assert (status_with(secret), warning) == (200, "")
    assert [key[name] for name in ("user_id", "models", "metadata", "rpm")] == ["ann", ["one"], {"team": "a=b"}, 9]
    assert f"{secret[:9]}\tservice\tdefault\t9/min\tactive\tcli" in run("list")[0].splitlines()

    second, warning = run("create", "cli", "--role", "analyst")
    assert (status_with(second), f"already exists ({key['id']})" in warning) == (200, True)
    with pytest.raises(CommandError, match="2 active keys"):
        run("revoke", "cli")
    with pytest.raises(CommandError, match="nonesuch"):
        run("change", key["id"], "--model", "nonesuch")
    run("change", key["id"], "--name", "renamed", "--clear", "rpm")
    rotated, _ = run("rotate", "renamed")
    assert (status_with(secret), status_with(rotated), ApiKey.objects.get(name="renamed").rate_limit) == (
        401,
        200,
        None,
    )
    run("revoke", rotated[:9])
    assert status_with(rotated) == 401
