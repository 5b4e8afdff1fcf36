from datetime import timedelta

import pytest
from django.utils import timezone

from routingplane.core.threads import run_inline
from routingplane.pipeline import settling
from routingplane.pipeline.routing import RouteRequest, route
from rules.catalog import health, secrets
from rules.catalog.models import Health, Provider
from rules.catalog.service import service
from rules.catalog.signals import item_cooled


@pytest.fixture(autouse=True)
def clock(set_policy, monkeypatch):
    set_policy(items=[{"id": "one", "provider": "acme"}])
    moments = [timezone.now()]
    monkeypatch.setattr(timezone, "now", lambda: moments[-1])
    return lambda seconds: moments.append(moments[-1] + timedelta(seconds=seconds))


def cooling():
    until = service.get().cooling.get("one")
    return max(0, (until - timezone.now()).total_seconds()) if until else 0


def test_each_failed_probation_doubles_the_cool_down_up_to_a_limit(clock):
    spells = []
    for _ in range(7):
        health.failed("one", "limit", "")
        spells.append(cooling())
        clock(cooling())
    assert spells == [10, 20, 40, 80, 160, 300, 300]


def test_calls_that_were_under_way_neither_lengthen_nor_end_a_cool_down():
    for _ in range(5):
        health.failed("one", "limit", "")
    health.succeeded("one")
    assert cooling() == 10


def test_retry_after_is_honoured_up_to_an_hour():
    health.failed("one", "limit", "", retry_after=45)
    assert cooling() == 45
    health.failed("one", "limit", "", retry_after=1e30)
    assert cooling() == 3600


def test_faults_must_come_in_a_row(clock):
    for interruption in (lambda: health.succeeded("one"), lambda: clock(3600)):
        health.failed("one", "fault", "")
        health.failed("one", "fault", "")
        interruption()
    health.failed("one", "fault", "")
    health.failed("one", "fault", "")
    assert cooling() == 0
    health.failed("one", "fault", "")
    assert cooling() == 10


def report(api, user, **body):
    decision = api.route(model="one", user_id=user)
    for _ in range(3):
        assert api.post(f"/v1/decisions/{decision['id']}/usage", body).status_code == 200


def test_errors_reported_for_one_caller_cool_nothing_until_a_second_has_one(api):
    for _ in range(6):
        report(api, "ann", outcome="error")
    assert (cooling(), Health.objects.get().failures) == (0, 6)
    report(api, "bob", outcome="error")
    assert cooling() == 10


def test_a_reported_rate_limit_cools_and_a_reported_success_ends_probation(api, clock):
    report(api, "ann", outcome="rate_limited")
    assert api.route(model="one")["code"] == "model_does_not_fit"
    Health.objects.update(cooling_until=timezone.now())
    health.touch(health.TOPIC)
    report(api, "ann", usage={"prompt_tokens": 1})
    assert not Health.objects.exists()


@pytest.mark.parametrize(("minutes_ago", "seconds"), [(1, 10), (11, 0)])
def test_a_backdated_report_cools_an_item_only_if_it_is_recent(minutes_ago, seconds):
    then = timezone.now() - timedelta(minutes=minutes_ago)
    record = run_inline(route(RouteRequest(model="one"), now=then)).record
    assert run_inline(settling.report(record, settling.Report(outcome="rate_limited"), then)).status == "settled"
    assert cooling() == seconds


def test_errors_from_a_service_that_names_no_users_cool_at_the_fifth(api):
    for _ in range(4):
        report(api, None, outcome="error")
    assert cooling() == 0
    report(api, None, outcome="error")
    assert cooling() == 10


@pytest.mark.parametrize(
    ("provider", "item", "left"),
    [
        ({"base_url": "http://127.0.0.1:1/v1"}, {}, 0),
        ({"api_key_env": "OTHER_API_KEY"}, {}, 0),
        ({}, {"model": "newer"}, 0),
        ({}, {"price": {"input": 1, "output": 2}}, 600),
    ],
)
def test_a_cool_down_ends_when_the_item_leads_elsewhere(set_policy, provider, item, left):
    health.failed("one", "limit", "", retry_after=600)
    set_policy(providers=[{"id": "acme"} | provider], items=[{"id": "one", "provider": "acme"} | item])
    assert cooling() == left


def test_a_newly_typed_key_ends_the_cool_downs_of_its_provider():
    health.failed("one", "limit", "", retry_after=600)
    secrets.store(Provider.objects.get(id="acme"), "sk-another-key")
    assert cooling() == 0


def test_a_projects_own_failures_cool_the_item_for_it_alone(clock):
    health.failed("one", "limit", "", project="shop")
    out = [service.get().out_at(timezone.now(), project) for project in ("shop", "other", None)]
    assert out == [{"one"}, set(), set()]
    clock(10)
    assert not service.get().out_at(timezone.now(), "shop")


def test_a_projects_success_does_not_end_everyones_probation(clock):
    for project in ("shop", None):
        health.failed("one", "limit", "", project=project)
    clock(10)
    health.succeeded("one", "shop")
    assert (list(service.get().ailing), service.get().ailing_for) == (["one"], {})


def test_restoring_an_item_ends_a_projects_cool_down_too():
    health.failed("one", "limit", "", project="shop")
    health.restore_provider("acme")
    assert not service.get().out_at(timezone.now(), "shop")


def test_going_down_is_announced_once_for_each_outage(clock):
    heard = []

    def listen(item, reason, **_):
        heard.append((item, reason))

    item_cooled.connect(listen)
    health.failed("one", "limit", "one project's", project="shop")
    health.failed("one", "fault", "a single failure")
    health.failed("one", "limit", "first")
    health.failed("one", "limit", "longer", retry_after=60)
    clock(60)
    health.failed("one", "limit", "still down")
    clock(20)
    health.succeeded("one")
    health.failed("one", "limit", "second")
    item_cooled.disconnect(listen)
    assert heard == [("one", "first"), ("one", "second")]
