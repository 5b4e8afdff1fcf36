"""Every admin page with every role."""

import re
from fnmatch import fnmatch

import pytest
from django.contrib import admin
from django.contrib.admin.utils import quote
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils.html import strip_tags

from routingplane.access.roles import ROLES
from routingplane.audit import rollups
from routingplane.workbench.navigation import NAVIGATION
from routingplane.workbench.replay import runs
from tests.bad_input.urls import filled, patterns
from tests.routingplane.workbench.scenery import cap, go_live, send, settle
from tests.rules.policies import rule

pytestmark = pytest.mark.django_db
# Pages that any member of staff may open: they show nothing of the product's.
OWN_ACCOUNT = (
    "/admin/",
    "/admin/login/",
    "/admin/logout/",
    "/admin/password_change/*",
    "/admin/jsi18n/",
    "/admin/language/",
    "/admin/search/",
)
# Where each role may POST. Operators may anywhere, but for approving and for managing people.
STAFF_MAY_POST = {
    "analyst": ("/admin/playground/",),
    "approver": ("/admin/playground/", "/admin/policy/draft/approve/", "/admin/policy/draft/publish/"),
    "finance": ("/admin/playground/", "/admin/billing/budget/*", "/admin/money/paused/", "*repric*"),
}
NOT_FOR_OPERATORS = ("/admin/policy/draft/approve/", "/admin/auth/*", "/admin/axes/*")
# An operator opens every page that the others do.
EACH_ROLE = [role if role == "operator" else pytest.param(role, marks=pytest.mark.one_database) for role in ROLES]
ODD_IDS = ("%00", "x" * 300, "9" * 30)


def listed(name, globs):
    return any(fnmatch(name, each) for each in globs)


@pytest.fixture(autouse=True)
def _something_on_every_page(api):
    live = go_live(rule("everyone", "haiku"), rule("watch", "flash", 1, shadow=True), tiers={"lite": "haiku"})
    cap("team", "0.01")
    settle(send(project="team", user_id="ann"), 10, 10)
    send(project="team", model="thinker"), send(model="nothing")
    api.put("/v1/users/ann/preferences", {"defaults": {"chat": "flash"}})
    rollups.fold()
    runs.start(live, "ann", "A try")


def undone(call, *arguments, **options):
    """The response, and the statements that wrote to the product's tables."""
    with transaction.atomic(), CaptureQueriesContext(connection) as queries:
        response = call(*arguments, **options)
        if response.streaming:
            b"".join(response.streaming_content)
        statements = [str(each["sql"]).lstrip()[:80] for each in queries]
        transaction.set_rollback(True)
    writes = [each for each in statements if each.startswith(("INSERT", "UPDATE", "DELETE"))]
    return response, [
        each for each in writes if not listed(each, ("*django_session*", "*axes_*", "*workbench_replay*"))
    ]


def admin_pages(text=None):
    """Each route with an address that fits it. A table's pages get its first row, where it has one."""
    for route, entry in patterns():
        if route.startswith("/admin/") and entry.name and not route.endswith("/logout/"):
            model = next((each for each in admin.site._registry if _owns(each, route)), None)
            row = model and model._default_manager.values_list("pk", flat=True).first()
            number = int(text) if text and text.isdigit() else row if isinstance(row, int) else 1
            yield route, filled(route, text or quote(str(row or "team")), number)


def _owns(model, route):
    return route.startswith(f"/admin/{model._meta.app_label}/{model._meta.model_name}/")


@pytest.mark.one_database
def test_every_admin_page_sends_a_stranger_to_sign_in():
    client = Client()
    for route, url in admin_pages():
        for call in (client.get, client.post) if route not in ("/admin/login/", "/admin/language/") else ():
            response, writes = undone(call, url)
            assert response.get("Location", "").startswith("/admin/login/"), route
            assert not writes


@pytest.mark.one_database
def test_staff_with_no_role_see_nothing(staff):
    client, faults = staff(), []
    for route, url in admin_pages():
        for call in (client.get, client.post):
            response, writes = undone(call, url, follow=True)
            landed = response.request["PATH_INFO"]
            shown = response.status_code not in (403, 404, 405) and not listed(landed, OWN_ACCOUNT)
            if writes or shown or b"haiku" in response.content.lower():
                faults.append(f"{call.__name__} {route}: {response.status_code} {writes}")
    assert not faults


@pytest.mark.parametrize("role", EACH_ROLE)
def test_every_admin_page_opens_or_refuses_and_looking_changes_nothing(staff, role):
    client, faults, opened = staff(role), [], 0
    client.raise_request_exception = False
    for route, url in admin_pages():
        response, writes = undone(client.get, url)
        opened += response.status_code == 200
        if writes or response.status_code >= 500:
            faults.append(f"{route}: {response.status_code} {writes}")
    assert not faults
    assert opened >= 20


@pytest.mark.parametrize("role", EACH_ROLE)
def test_a_role_is_refused_wherever_it_may_not_write(staff, role):
    client, faults = staff(role), []
    client.raise_request_exception = False
    for route, url in admin_pages():
        allowed = not listed(route, NOT_FOR_OPERATORS) if role == "operator" else listed(route, STAFF_MAY_POST[role])
        response, writes = undone(client.post, url, {"post": "yes"})
        refused = response.status_code in (403, 404, 405) or listed(route, OWN_ACCOUNT)
        if response.status_code >= 500 or (
            not allowed and (writes or not (refused or _only_shows(client, url, response)))
        ):
            faults.append(f"{route}: {response.status_code} {writes}")
    assert not faults


def _only_shows(client, url, posted):
    """A page that takes no form answers a POST as it does a GET."""
    looked = client.get(url)
    same = (posted.status_code, posted.get("Location")) == (looked.status_code, looked.get("Location"))
    return same and (posted.streaming or b"errorlist" not in posted.content)


@pytest.mark.parametrize("role", ["analyst", "approver"])
def test_no_action_of_a_list_writes_for_a_role_that_only_reads(staff, role, admin_user, rf):
    client, request, tried = staff(role), rf.get("/"), 0
    request.user = admin_user
    for model, model_admin in admin.site._registry.items():
        rows = [str(pk) for pk in model._default_manager.values_list("pk", flat=True)]
        for action in model_admin.get_actions(request):
            url = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
            _, writes = undone(client.post, url, {"action": action, "_selected_action": rows, "post": "yes"})
            assert not writes, f"{url} {action}"
            tried += 1
    assert tried >= 3


@pytest.mark.parametrize("text", ODD_IDS, ids=["NUL", "long", "huge number"])
def test_no_admin_page_fails_on_an_odd_id(admin_user, text):
    client, faults = Client(raise_request_exception=False), []
    client.force_login(admin_user, "django.contrib.auth.backends.ModelBackend")
    for route, url in admin_pages(text):
        for call in (client.get, client.post) if "<" in route else ():
            if undone(call, url)[0].status_code >= 500:
                faults.append(f"{call.__name__} {route}")
    assert not faults


@pytest.mark.one_database
def test_a_refusal_names_a_role_that_is_let_in(staff):
    clients, named = {role: staff(role) for role in ROLES} | {None: staff()}, set()
    for route, url in admin_pages():
        for role, method in ((None, "get"), ("analyst", "post")):
            response, _ = undone(getattr(clients[role], method), url)
            if response.status_code == 403 and (found := re.search(r"This needs the role (\w+)", response.text)):
                named.add(needed := found[1])
                again, _ = undone(getattr(clients[needed], method), url)
                assert again.status_code != 403 or "This needs the role" not in again.text, f"{method} {route}"
    assert named == set(ROLES)


@pytest.mark.one_database
def test_the_sidebar_leads_to_every_page_that_a_role_may_open_and_to_no_other(staff, sidebar):
    links = {str(item["link"]) for section in NAVIGATION for item in section["items"]}
    for client in (staff("finance"), staff()):
        shown = set(re.findall(r'href="([^"]+)"', client.get("/admin/password_change/").text))
        assert shown & links == {link for link in links if client.get(link).status_code != 403}


@pytest.mark.one_database
def test_no_heading_shows_the_name_of_a_library(admin_user, client):
    client.force_login(admin_user, "django.contrib.auth.backends.ModelBackend")
    for route, url in admin_pages():
        if route.startswith(("/admin/auth/", "/admin/axes/", "/admin/access/")):
            headings = " ".join(re.findall(r"<(?:h\d|title)\b.*?</(?:h\d|title)>", client.get(url).text, re.S))
            assert not re.search(r"(?i)axes|group|authentication|access attempt", strip_tags(headings)), route
