"""Single sign-on, against a real OpenID provider on loopback."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from django.contrib.auth.models import User
from oidc_provider_mock import run_server_in_thread

from routingplane.access.sign_on.accounts import user_for
from routingplane.core.errors import Forbidden
from tests.support.browser import sign_in
from tests.support.deployment import Deployment
from tests.support.processes import free_port

SECRET = "client-secret-5c1e"


def variables(issuer):
    return {
        "OIDC_ISSUER": issuer,
        "OIDC_CLIENT_ID": "routingplane",
        "OIDC_CLIENT_SECRET": SECRET,
        "OIDC_OPERATOR_GROUPS": "platform, sre",
        "OIDC_FINANCE_GROUPS": "accounts",
    }


@pytest.fixture(scope="module")
def issuer():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
        with run_server_in_thread(require_nonce=True) as provider:
            yield f"http://localhost:{provider.server_port}"


@pytest.fixture(scope="module")
def server(issuer):
    with Deployment(env=variables(issuer)) as deployment:
        yield deployment


def enrol(issuer, subject, *groups):
    claims = {"preferred_username": subject, "email": f"{subject}@example.com", "groups": groups}
    requests.put(f"{issuer}/users/{subject}", json=claims, timeout=30).raise_for_status()


def answer_of_provider(session, server, form, next_page="/admin/"):
    """The address to which the provider sends the browser back."""
    asked = session.get(f"{server.url}/admin/sign-on/start/", params={"next": next_page}, allow_redirects=False)
    return session.post(asked.headers["Location"], form, allow_redirects=False).headers["Location"]


def sign_on(server, subject, **options):
    session = requests.Session()
    return session, session.get(answer_of_provider(session, server, {"sub": subject}, **options))


def test_a_person_signs_on_in_the_browser_with_the_roles_of_their_groups(server, issuer, page):
    enrol(issuer, "ann", "sre", "unrelated")
    # The provider's own page asks another host for its styles, which the browser is not allowed to reach.
    page.route(
        f"{issuer}/oauth2/authorize*",
        lambda route: (
            route.fulfill(content_type="text/html", body=re.sub(r"<link[^>]*>", "", route.fetch().text()))
            if route.request.method == "GET"
            else route.continue_()
        ),
    )
    page.goto(f"{server.url}/admin/access/apikey/add/")
    link = page.get_by_role("link", name="Sign in with single sign-on").get_attribute("href")
    page.goto(page.request.get(server.url + link, max_redirects=0).headers["location"])
    page.fill("input[type=text][name=sub]", "ann")
    page.get_by_role("button", name="Authorize").click()
    page.wait_for_url(f"{server.url}/admin/access/apikey/add/")
    assert page.get_by_role("button", name="Make the key").is_visible()
    page.goto(f"{server.url}/admin/auth/user/add/")
    assert page.get_by_text("This needs a superuser").is_visible()

    sign_in(page, server.url, server.create_user())
    page.goto(f"{server.url}/admin/auth/user/?q=ann")
    assert re.search(r"ann@example.com\s+operator\s+single sign-on", page.inner_text("#result_list"))


def test_a_change_of_groups_reaches_every_session_at_the_next_sign_in(server, issuer):
    enrol(issuer, "bo", "platform")
    first, _ = sign_on(server, "bo")
    adding = f"{server.url}/admin/access/apikey/add/"
    assert first.get(adding).status_code == 200
    enrol(issuer, "bo", "accounts")
    sign_on(server, "bo")
    assert "This needs the role operator" in first.get(adding).text
    enrol(issuer, "bo", "unrelated")
    assert "None of your groups has a role here" in sign_on(server, "bo")[1].text
    assert "/admin/login/" in first.get(adding).url


def test_the_way_back_works_once_and_only_in_the_browser_that_set_out(server, issuer):
    enrol(issuer, "cy", "sre")
    session = requests.Session()
    back = answer_of_provider(session, server, {"sub": "cy"}, next_page="//localhost:1/elsewhere")
    assert "Single sign-on failed" in requests.get(back, timeout=30).text
    assert session.get(back, allow_redirects=False).headers["Location"] == "/admin/"
    assert session.get(back, allow_redirects=False).headers["Location"] == "/admin/login/"
    assert not [text for text in (SECRET, parse_qs(urlsplit(back).query)["code"][0]) if text in server.logs]


def test_a_refusal_at_the_provider_is_shown(server):
    session = requests.Session()
    assert "answered access_denied" in session.get(answer_of_provider(session, server, {"action": "deny"})).text


def test_a_local_superuser_gets_in_while_the_provider_is_down(page):
    with Deployment(env=variables(f"http://127.0.0.1:{free_port()}")) as server:
        page.goto(f"{server.url}/admin/")
        page.get_by_role("link", name="Sign in with single sign-on").click()
        page.get_by_text("The provider did not answer").wait_for()
        sign_in(page, server.url, server.create_user())
        assert page.goto(f"{server.url}/admin/auth/user/add/").status == 200


def test_half_a_setup_is_refused_with_the_missing_variable(server):
    done = server.run("check", env={"OIDC_CLIENT_SECRET": ""}, check=False)
    assert (done.returncode, "OIDC_CLIENT_SECRET" in done.stderr) == (1, True)


@pytest.fixture
def claims(db, settings):
    settings.OIDC_ROLE_GROUPS = {"analyst": ["data"], "superuser": ["root"]}
    return {"iss": "https://id.example.com", "sub": "1", "preferred_username": "admin", "groups": ["data"]}


def test_a_name_or_address_never_takes_over_a_local_account(claims):
    local = User.objects.create_superuser("admin", "admin@example.com")
    user = user_for(claims | {"email": local.email})
    assert (user.username, user.is_superuser, user.has_usable_password()) == ("admin-2", False, False)
    assert user_for(claims | {"preferred_username": "renamed"}) == user
    assert user_for(claims | {"iss": "https://other.example.com"}) != user


def test_groups_may_be_one_name_in_a_nested_claim(claims, settings):
    settings.OIDC_GROUPS_CLAIM = "realm_access.roles"
    with pytest.raises(Forbidden, match='in the claim "realm_access.roles"'):
        user_for(claims)
    assert not User.objects.exists()
    assert user_for(claims | {"realm_access": {"roles": "root"}}).is_superuser


def test_an_account_that_was_switched_off_stays_out(claims):
    User.objects.filter(pk=user_for(claims).pk).update(is_active=False)
    with pytest.raises(Forbidden, match="switched off"):
        user_for(claims)
