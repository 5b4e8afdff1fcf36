from concurrent.futures import wait
from datetime import timedelta

import pytest
from django.utils import timezone
from standardwebhooks import WebhookVerificationError

from billing import projects
from billing.models import Delivery, Project
from billing.webhooks import retries
from billing.webhooks.events import announce, announce_all
from tests.billing.world import DAY, HOUR, ITEMS, MINUTE, project
from tests.support.processes import eventually


@pytest.fixture
def hooked(world, receiver):
    return project(webhook_url=receiver.url)


def event(subject="one", to="default"):
    announce(projects.payer(to), "decision.resumed", subject, {"user_id": "Zoë"}, now := timezone.now())
    return now


def send(now):
    wait(retries.send_due(now))
    retries.send_due(now)
    return Delivery.objects.first()


def test_an_event_is_signed_and_sent_once(hooked, receiver):
    event()
    assert send(event()).delivered_at
    send(timezone.now() + DAY)
    (got,) = receiver.events(hooked.webhook_secret)
    assert (got["type"], got["data"]) == ("decision.resumed", {"user_id": "Zoë"})


def test_a_failure_is_retried_on_the_standard_schedule_under_one_id_then_given_up(hooked, receiver):
    receiver.answers = [(500, {})] * 20
    now, waits = event(), []
    while again := send(now).next_attempt_at:
        waits.append((again - now).total_seconds())
        now = again
    schedule = [5, 300, 1800, *(hours * 3600 for hours in (2, 5, 10, 14, 20, 24))]
    assert all(least <= waited <= least * 1.1 for waited, least in zip(waits, schedule, strict=True))
    assert (len(receiver.got), len({headers["webhook-id"] for *_, headers in receiver.got})) == (10, 1)


def test_a_redirect_is_a_failure_and_is_not_followed(hooked, receiver):
    receiver.answers = [(307, {"location": f"{receiver.url}/elsewhere"})]
    assert send(event()).last_error == "Answered 307, and redirects are not followed"
    assert len(receiver.got) == 1


def test_a_receiver_can_ask_for_a_longer_wait_or_for_no_more_tries(hooked, receiver):
    receiver.answers = [(429, {"retry-after": "120"}), (410, {})]
    now = event()
    assert send(now).next_attempt_at == now + timedelta(minutes=2)
    assert send(now + HOUR).next_attempt_at is None


def test_a_slow_receiver_delays_no_other_project(hooked, receiver):
    project("a-slow-one", webhook_url=f"{receiver.url}/slow")
    for n in range(2 * retries.MAX_AT_ONCE):
        event(str(n), "a-slow-one")
    retries.send_due(timezone.now())
    retries.send_due(event())
    eventually(lambda: receiver.got)
    assert Delivery.objects.filter(project="a-slow-one", attempts=1).count() == retries.MAX_AT_ONCE


def test_a_delivery_whose_sender_died_is_tried_again(hooked, receiver):
    wait(retries.send_due(now := event()))
    retries._under_way.clear()
    assert not send(now + retries.LEASE / 2).delivered_at
    assert send(now + retries.LEASE).delivered_at


@pytest.mark.parametrize("hours", [23, 25])
def test_the_old_secret_signs_for_a_day_after_a_rotation(hooked, receiver, hours):
    projects.rotate_secret("default", timezone.now() - hours * HOUR)
    send(event())
    assert receiver.events(Project.objects.get().webhook_secret)
    if hours < 24:
        assert receiver.events(hooked.webhook_secret)
    else:
        with pytest.raises(WebhookVerificationError):
            receiver.events(hooked.webhook_secret)


def test_with_nothing_to_send_a_turn_is_one_query(hooked, django_assert_num_queries):
    send(event())
    with django_assert_num_queries(1):
        assert retries.send_due(timezone.now() + DAY) == []


def test_thousands_of_pauses_make_twenty_events_and_one_summary_a_minute(hooked, receiver):
    now, payer = timezone.now().replace(second=5), projects.payer("default")
    for batch in (range(15), range(15, 2000), range(2000, 3000)):
        announce_all(payer, "decision.paused", {str(n): {"id": n} for n in batch}, now)
    send(now)
    assert sorted(each["data"]["id"] for each in receiver.events(hooked.webhook_secret)) == list(range(20))
    announce(payer, "decision.paused", "later", {"id": "later"}, now + MINUTE)
    send(now + 2 * MINUTE)
    later = {each["type"]: each["data"] for each in receiver.events(hooked.webhook_secret)[20:]}
    assert (len(receiver.got), later["decision.paused"]) == (22, {"id": "later"})
    assert later["decision.paused_summary"]["count"] == 2980


def test_sending_again_keeps_what_happened_before(hooked, receiver):
    receiver.answers = [(410, {})]
    send(now := event())
    retries.send_again(Delivery.objects.all(), now)
    assert Delivery.objects.values_list("attempts", "last_error").get() == (1, "Answered 410")
    assert (send(now).attempts, len(receiver.got)) == (2, 2)


def test_an_https_webhook_goes_through_the_https_proxy(world, receiver, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", receiver.url)
    project(webhook_url=f"https://localhost:{receiver.server_port}/secret-path")
    assert send(event()).last_error == "The proxy answered 403"
    assert receiver.targets == [f"CONNECT localhost:{receiver.server_port}"]


@pytest.mark.parametrize(("no_proxy", "proxied"), [("example.org", True), ("example.org,127.0.0.1", False)])
def test_no_proxy_names_the_hosts_that_are_reached_directly(world, receiver, monkeypatch, no_proxy, proxied):
    monkeypatch.setenv("HTTP_PROXY", receiver.url)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    project(webhook_url=f"{receiver.url}/hook")
    assert send(event()).delivered_at
    assert receiver.targets == [f"POST {receiver.url if proxied else ''}/hook"]


def test_a_running_server_sends_and_retries_by_itself(deployment, receiver):
    deployment.publish({"providers": [{"id": "acme"}], "items": ITEMS})
    secret = deployment.api.put("/v1/projects/p", {"webhook_url": receiver.url})["webhook_secret"]
    api = deployment.client(deployment.key, web=deployment.webs[0])
    api.put("/v1/projects/p/budgets/b", {"cap_usd": "0.5"})
    waiting = api.route(project="p", model="dollar", input_tokens=1000, max_output_tokens=0)
    eventually(lambda: receiver.got)
    receiver.answers = [(503, {})]
    api.put("/v1/projects/p/budgets/b", {"cap_usd": 10})
    eventually(lambda: len(receiver.got) == 3)
    assert [(each["type"], each["data"]["id"]) for each in receiver.events(secret)] == [
        (f"decision.{event}", waiting["id"]) for event in ("paused", "resumed", "resumed")
    ]
    assert receiver.got[2][0] - receiver.got[1][0] >= 5
