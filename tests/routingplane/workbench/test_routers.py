import json
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from routingplane.core.threads import run_inline
from routingplane.pipeline.routing import RouteRequest, route
from rules.learning import registry, tasks
from rules.learning.models import Training
from rules.learning.training import train
from tests.rules.learning.samples import EASY, HARD, as_csv, examples
from tests.support.browser import sign_in

pytestmark = pytest.mark.one_database
ITEMS = [{"id": "mini", "provider": "acme"}, {"id": "opus", "provider": "acme"}]
TARGET = {"learned": {"router": "support@1", "weak": "mini", "strong": "opus", "strongShare": 0.5}}
PAGE = "/admin/routers/support@1/"


def upload(client, data):
    form = {"name": "support", "weak": "small", "strong": "large", "file": SimpleUploadedFile("runs.csv", data)}
    return client.post("/admin/routers/train/", form, follow=True)


@pytest.fixture(scope="module")
def trained():
    return train(examples(200), shuffles=1)


@pytest.fixture
def router(set_policy, trained):
    set_policy(items=ITEMS)
    return registry.add("support", *trained, "ada")


def send(prompts, days_ago=0):
    for prompt in prompts:
        run_inline(route(RouteRequest(prompt=prompt), now=datetime.now(UTC) - timedelta(days_ago)))


@pytest.mark.parametrize(("learnable", "verdict"), [(True, "Better than chance"), (False, "No better than chance")])
def test_an_upload_leads_to_its_router_and_a_plain_verdict(staff, learnable, verdict):
    reply = upload(client := staff("operator"), as_csv(examples(40, learnable=learnable)))
    assert reply.redirect_chain[-1][0] == PAGE
    assert f"{verdict}:" in reply.text
    assert verdict in client.get("/admin/routers/").text


def test_a_bad_file_is_refused_in_the_form_as_text(staff):
    reply = upload(staff("operator"), b"prompt,<b>,large\nHello,0,1")
    assert "no column &#x27;small&#x27;. Found: &#x27;prompt&#x27;, &#x27;&lt;b&gt;" in reply.text
    assert not Training.objects.exists()


def test_an_analyst_may_look_and_only_an_operator_may_train_or_discard(staff, settings):
    settings.JOBS_RUN_INLINE = False
    url = f"/admin/routers/train/{tasks.start_training('support', examples(20), 'ada').id}/"
    analyst = staff("analyst")
    assert "Waiting for a worker" in analyst.get(url).text
    assert [upload(analyst, b"").status_code, analyst.post(url).status_code] == [403, 403]
    assert staff().get("/admin/routers/").status_code == 403
    staff("operator").post(url)
    assert not Training.objects.exists()


def test_a_point_on_the_curve_fills_in_the_rule_form(router, staff):
    client = staff("operator")
    url = client.get(PAGE, {"percent": 50, "weak": "mini", "strong": "opus"}).url
    assert json.loads(parse_qs(urlsplit(url).query)["target"][0]) == TARGET
    assert client.get(url).status_code == 200
    assert "two different models" in client.get(PAGE, {"percent": 50, "weak": "mini", "strong": "mini"}).text


@pytest.mark.parametrize("shadow", [False, True])
def test_the_page_says_when_the_live_share_has_drifted(router, set_policy, staff, shadow):
    other = {"id": "other", "priority": 9, "condition": {"tasks": ["plan"]}, "target": {"model": "mini"}}
    set_policy(items=ITEMS, rules=[{"id": "learned", "shadow": shadow, "target": TARGET}, other])
    client = staff("analyst")
    assert "It takes 30 recent decisions" in client.get(PAGE).text
    run_inline(route(RouteRequest(prompt=HARD, task="plan")))
    send([HARD, EASY] * 15, days_ago=3)
    assert "No drift found" in client.get(PAGE).text
    send([HARD] * 60)
    reply = client.get(PAGE)
    assert "Drifted" in reply.text
    assert [day[1:] for day in reply.context["drifts"][0].days] == [(0.5, 30), (1, 60)]


def test_an_operator_goes_from_a_file_to_a_rule_that_routes(deployment, page):
    deployment.publish({"format": 1, "providers": [{"id": "acme"}], "items": ITEMS})
    sign_in(page, deployment.url, deployment.create_user("operator"))
    page.goto(f"{deployment.url}/admin/routers/train/")
    for name, value in {"name": "support", "weak": "small", "strong": "large"}.items():
        page.fill(f"#id_{name}", value)
    page.set_input_files("#id_file", {"name": "runs.csv", "mimeType": "text/csv", "buffer": as_csv(examples(40))})
    page.click("button:text-is('Train')")
    page.wait_for_url(f"**{PAGE}", timeout=60_000)
    page.fill("#id_percent", "50")
    assert page.inner_text("#point-gap") == "100%, against 50% at random"
    page.select_option("#id_weak", "mini")
    page.select_option("#id_strong", "opus")
    page.click("button:text-is('Make a rule')")
    with page.expect_navigation():
        page.click("[name=_save]")
    assert deployment.api.get("/v1/policy")["rules"][0]["target"] == TARGET
    assert deployment.api.route(prompt=HARD)["selected"]["item"] == "opus"
