"""People who act on one draft at the same moment, through two web processes on PostgreSQL."""

import re
from concurrent.futures import ThreadPoolExecutor
from http.cookiejar import CookieJar
from threading import Barrier
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from tests.routingplane.workbench.changes.test_browser import policy

DRAFT = "/admin/policy/draft/"


class Person:
    def __init__(self, deployment, web, role):
        self.url, self.cookies = deployment.webs[web].url, CookieJar()
        self.browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(self.cookies))
        self.name, password = deployment.create_user(role)
        self.open("/admin/login/")
        self.post("/admin/login/", username=self.name, password=password, next=DRAFT)

    def open(self, path, data=None):
        with self.browser.open(self.url + path, data, timeout=60) as reply:
            return reply.read().decode()

    def post(self, path, **fields):
        token = next(each.value for each in self.cookies if each.name == "csrftoken")
        return self.open(path, urlencode(fields | {"csrfmiddlewaretoken": token}).encode())


@pytest.fixture(scope="module")
def people(production):
    made = {role: [Person(production, web, role) for web in (0, 1)] for role in ("operator", "approver")}
    made["operator"][0].post(f"{DRAFT}mode/", mode="approval")
    return made


def at_once(*steps):
    barrier = Barrier(len(steps))

    def take(one):
        barrier.wait()
        return one()

    with ThreadPoolExecutor(len(steps)) as pool:
        return list(pool.map(take, steps))


def edit(production, note):
    assert production.api.put("/v1/policy", {"format": 1, **policy("a"), "tasks": {note: "lite"}}).status == 202


def step(person, action):
    """The step as this person's page offers it now."""
    seen = re.search(r'name="seen" value="(\w+)"', person.open(DRAFT))[1]
    return lambda: person.post(f"{DRAFT}{action}/", seen=seen)


def versions(production):
    return production.sql("SELECT document, approved_by FROM rules_version ORDER BY number")


def test_two_approvals_and_two_publishes_at_once_make_one_approved_version(production, people):
    before = len(versions(production))
    edit(production, "both")
    at_once(*(step(each, "approve") for each in people["approver"]))
    pages = at_once(*(step(each, "publish") for each in people["operator"]))
    assert sorted("Published. Version" in page for page in pages) == [False, True]
    ((_, approver),) = versions(production)[before:]
    assert approver in [each.name for each in people["approver"]]


@pytest.mark.parametrize("turn", range(3))
def test_an_edit_that_races_an_approval_and_a_publish_never_goes_live(production, people, turn):
    edit(production, f"seen-{turn}")
    first, second = (step(each, "approve") for each in people["approver"])
    first()
    at_once(step(people["operator"][0], "publish"), second, lambda: edit(production, "unseen"))
    refused = step(people["operator"][1], "publish")()
    assert "A second person must approve" in refused
    assert not [document for document, _ in versions(production) if "unseen" in document]
