import logging
import re
from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.contrib import admin
from django.contrib.auth.models import Group, Permission, User
from django.test import Client

from routingplane.access.admin import shown_once
from routingplane.access.models import ApiKey, KeyEvent
from routingplane.core.threads import run_inline
from rules import preferences
from rules.catalog.models import Item
from tests.rules.admin.pages import ITEMS, act, errors, said, submit, version
from trials import counter

pytestmark = pytest.mark.one_database
KEYS, USERS = "/admin/access/apikey/", "/admin/auth/user/"
SECRET = r"rp-[0-9a-f]{48}"


def make_key(client, **typed):
    reply = submit(client, f"{KEYS}add/", **{"name": "billing"} | typed)
    return reply, re.search(SECRET, reply.text)[0]


def status_with(secret):
    return Client().get("/v1/models", headers={"Authorization": f"Bearer {secret}"}).status_code


def grant(client, *codenames):
    client.user.user_permissions.add(*Permission.objects.filter(codename__in=codenames))
    return client


@pytest.fixture
def root(staff):
    client = staff()
    User.objects.filter(pk=client.user.pk).update(is_superuser=True)
    return client


def test_a_secret_is_shown_once_and_kept_nowhere(staff, caplog):
    caplog.set_level(logging.DEBUG)
    operator = staff("operator")
    reply, secret = make_key(operator)
    assert status_with(secret) == 200
    assert "no-store" in reply.headers["Cache-Control"]
    kept = [reply.cookies, dict(operator.session), caplog.text, *KeyEvent.objects.values(), *ApiKey.objects.values()]
    later = [operator.get(url).text for url in (KEYS, f"{KEYS}{ApiKey.objects.get().pk}/change/")]
    assert secret[9:] not in str([*kept, *later])
    assert "has this name already" in errors(submit(operator, f"{KEYS}add/", name="billing"))["name"]


def test_limits_apply_at_once(staff):
    operator = staff("operator")
    _, secret = make_key(operator, expires_at="2099-01-01T00:00")
    submit(operator, f"{KEYS}{ApiKey.objects.get().pk}/change/", rpm="1")
    assert ApiKey.objects.get().expires_at.year == 2099
    assert 429 in [status_with(secret) for _ in range(3)]


def test_revoking_asks_first_and_is_final(staff):
    operator = staff("operator")
    _, secret = make_key(operator)
    key = ApiKey.objects.get().pk
    act(operator, KEYS, "revoke", key)
    assert status_with(secret) == 200
    act(operator, KEYS, "revoke", key, post="yes")
    assert status_with(secret) == 401
    assert operator.post(f"{KEYS}{key}/change/", {"name": "again"}).status_code == 403


@pytest.mark.parametrize(
    ("typed", "words"),
    [({"role": "operator", "project": "default"}, "cannot be bound"), ({"expires_at": "2020-01-01T00:00"}, "past")],
)
def test_an_impossible_key_is_refused(staff, typed, words):
    assert words in str(errors(submit(staff("operator"), f"{KEYS}add/", name="k", **typed)))
    assert not ApiKey.objects.exists()


def test_nobody_makes_a_key_that_can_do_more_than_they_can(staff):
    finance = grant(staff("finance"), "add_apikey")
    assert "more than you can" in errors(submit(finance, f"{KEYS}add/", name="k", role="operator"))["role"]
    assert status_with(make_key(finance, role="analyst")[1]) == 200


def test_nobody_gets_such_a_key_by_changing_or_rotating_another(staff):
    finance = grant(staff("finance"), "add_apikey", "change_apikey")
    make_key(finance, role="analyst")
    make_key(staff("operator"), name="strong", role="operator")
    own, strong = ApiKey.objects.order_by("pk")
    assert "more than you can" in errors(submit(finance, f"{KEYS}{own.pk}/change/", role="operator"))["role"]
    assert "more than you can" in said(submit(finance, f"{KEYS}{strong.pk}/rotate/"))
    assert list(ApiKey.objects.order_by("pk").values_list("role", "digest")) == [
        ("analyst", own.digest),
        ("operator", strong.digest),
    ]


def test_the_form_sets_all_that_the_api_does_and_saving_it_untouched_changes_nothing(staff, set_policy, api):
    set_policy(items=ITEMS)
    terms = {"project": "default", "user_id": "ann", "rpm": 5, "tpm": 900}
    rows = {"models__model": ["auto", "haiku"], "metadata__name": "team", "metadata__value": "<b>maps</b>"}
    make_key(operator := staff("operator"), expires_at="2099-01-01T10:00", **terms, **rows)
    key = ApiKey.objects.get(name="billing")
    shown = api.get(f"/v1/keys/{key.public_id}").json()
    assert shown | terms | {"models": ["auto", "haiku"], "metadata": {"team": "<b>maps</b>"}} == shown
    assert submit(operator, f"{KEYS}{key.pk}/change/").status_code == 302
    assert key.events.count() == 1
    assert "&lt;b&gt;maps" in operator.get(f"/admin/keys/{key.pk}/").text
    submit(operator, f"{KEYS}{key.pk}/change/", models__model=None, project="")
    assert api.get(f"/v1/keys/{key.public_id}").json() == shown | {"models": [], "project": None}


@pytest.mark.parametrize("rotating", [False, True])
def test_a_form_that_is_sent_twice_makes_one_secret_and_shows_it_both_times(staff, monkeypatch, rotating):
    operator, url = staff("operator"), f"{KEYS}add/"
    if rotating:
        make_key(operator)
        url = f"{KEYS}{ApiKey.objects.get().pk}/rotate/"
    form = operator.get(url)
    first, second = (re.search(SECRET, submit(operator, url, form, name="billing").text)[0] for _ in range(2))
    assert (first, status_with(second), KeyEvent.objects.count()) == (second, 200, 1 + rotating)
    assert not re.search(SECRET, submit(staff("operator"), url, form, name="billing").text)
    monkeypatch.setattr(shown_once, "SHOWN_FOR", timedelta(0))
    assert "already sent" in said(submit(operator, url, form, name="billing"))
    assert status_with(first) == 200


def test_a_keys_history_outlives_its_maker(staff):
    maker = staff("operator")
    make_key(maker)
    key = ApiKey.objects.get().pk
    submit(maker, f"{KEYS}{key}/change/", name="renamed")
    submit(maker, f"{KEYS}{key}/rotate/", grace_seconds=3600)
    act(maker, KEYS, "revoke", key, post="yes")
    maker.user.delete()
    history = staff("analyst").get(f"{KEYS}{key}/history/", follow=True).text
    assert re.findall(r">(\w+ed)\.<", history) == ["Revoked", "Rotated", "Changed", "Created"]
    assert history.count(maker.user.username) == 4


def test_only_a_superuser_changes_people_or_roles_whatever_was_granted(staff):
    operator = grant(staff("operator"), "add_user", "change_user", "change_group", "delete_user")
    me, group = f"{USERS}{operator.user.pk}/", Group.objects.get(name="operator").pk
    for url in (f"{me}change/", f"{me}password/", f"{me}delete/", f"{USERS}add/", f"/admin/auth/group/{group}/change/"):
        assert operator.post(url, {"username": "x", "is_superuser": "on", "post": "yes"}).status_code == 403
    assert "field-password" not in operator.get(f"{me}change/").text


def test_a_superuser_adds_a_person_who_can_sign_in_and_cannot_lock_themselves_out(root):
    password = "a long pass phrase"
    approver = Group.objects.get(name="approver")
    root.post(f"{USERS}add/", {"username": "new", "password1": password, "password2": password, "groups": approver.pk})
    new = User.objects.get(username="new")
    assert (new.is_staff, new.check_password(password), new.has_perm("rules.approve_draft")) == (True, True, True)
    assert root.post(f"{USERS}{root.user.pk}/change/", {"username": "root"}).status_code == 302
    assert User.objects.filter(username="root", is_superuser=True, is_active=True, is_staff=True).exists()
    act(root, USERS, "delete_selected", root.user.pk, post="yes")
    assert User.objects.filter(username="root").exists()


def test_five_wrong_passwords_lock_out_even_the_right_one_until_a_superuser_lets_it_in(root, settings):
    settings.AXES_ENABLED = True
    User.objects.create_user("guessed", password="right", is_staff=True)

    def sign_in(password):
        return Client().post("/admin/login/", {"username": "guessed", "password": password})

    assert [sign_in("wrong").status_code for _ in range(5)] == [200, 200, 200, 200, 429]
    assert "Too many attempts" in sign_in("right").text
    act(root, "/admin/axes/accessattempt/", "delete_selected", AccessAttempt.objects.get().pk, post="yes")
    assert sign_in("right").status_code == 302


@pytest.mark.parametrize("role", ["analyst", "approver", "finance"])
def test_other_roles_see_every_table_and_change_none(staff, root, set_policy, api, role):
    sections = {"tiers": {"lite": "haiku"}, "defaults": {"chat": "auto"}, "agents": {"a": {}}, "tasks": {"t": "lite"}}
    set_policy(items=ITEMS, rules=[{"id": "r", "target": {"model": "haiku"}}], **sections)
    preferences.save("u", preferences.Choices())
    run_inline(counter.count("u"))
    client, before = staff(role), version()
    request = root.get(KEYS).wsgi_request
    apps = ("rules", "catalog", "trials", "access", "auth")
    ours = {model: each for model, each in admin.site._registry.items() if model._meta.app_label in apps}
    assert len(ours) >= 13
    for model, each in ours.items():
        url = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
        key = each.get_queryset(request).last().pk
        rows = list(model.objects.values())
        assert client.get(url).status_code == 200, url
        assert 'name="_save"' not in client.get(f"{url}{key}/change/", follow=True).text, url
        for page in ("add/", f"{key}/change/", f"{key}/delete/"):
            assert client.post(url + page, {"post": "yes"}).status_code == 403, url + page
        for action in each.actions:
            act(client, url, action, key, post="yes")
        client.post(url, {"_positions": "", f"from.{key}": "0", f"to.{key}": "5"})
        assert list(model.objects.values()) == rows, url
    assert client.post("/admin/catalog/item/prices/").status_code == 403
    assert (version(), Item.objects.filter(in_service=False).count()) == (before, 0)


def test_someone_with_no_role_sees_nothing(staff):
    nobody = staff()
    for page in (
        "rules/rule/",
        "rules/rule/words/",
        "rules/settings/",
        "catalog/virtualmodel/auto/change/",
        "catalog/item/prices/",
    ):
        assert nobody.get(f"/admin/{page}").status_code == 403, page
