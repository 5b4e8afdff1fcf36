import threading
import time
from concurrent.futures import wait
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from django.utils import timezone
from standardwebhooks import Webhook, WebhookVerificationError

from billing import projects, thresholds
from billing.models import Delivery, Project
from billing.webhooks import retries
from billing.webhooks.events import announce
from tests.billing.world import DAY, HOUR, ITEMS, NOW, ask, budget, cancel, project, spend, turn
from tests.support.processes import eventually


class Receiver(ThreadingHTTPServer):
    """Gives the `answers` in turn, then 204. At /slow it says nothing until it is closed."""

    request_queue_size = 100

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.got, self.closing = [], [], threading.Event()

    def events(self, secret):
        return [Webhook(secret).verify(body, headers) for _, body, headers in self.got]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/slow":
            self.server.closing.wait()
        else:
            self.server.got.append((time.monotonic(), body, dict(self.headers)))
        status, headers = self.server.answers.pop(0) if self.server.answers else (204, {})
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.closing.set()
        wait(retries._under_way)
        retries._under_way.clear()
        server.shutdown()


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


def crossed(now=NOW):
    """The thresholds announced since the last look. Their deliveries are then gone, as if pruned."""
    thresholds.announce_crossings(now)
    seen = sorted(
        (each.data["percent"], each.data["user_id"]) for each in Delivery.objects.filter(event="budget.threshold")
    )
    Delivery.objects.all().delete()
    return seen


def test_each_threshold_is_announced_once_for_a_period_and_cap(hooked):
    budget(10, period="day")
    spend(4.999)
    assert crossed() == []
    held = ask(3.001)
    assert crossed() == [(50, None), (80, None)]
    cancel(held)
    spend(5.001)
    assert crossed() == [(100, None)]
    budget(20, period="day")
    assert crossed() == [(50, None)]
    spend(10, NOW + DAY)
    assert (crossed(NOW + DAY), crossed(NOW + DAY)) == ([(50, None)], [])


@pytest.mark.parametrize(
    "change",
    [
        lambda cap: budget(100),
        lambda cap: projects.raise_cap(cap.id, cap.cap * 10, "tests"),
        lambda cap: projects.delete_budget(cap, "tests"),
    ],
)
def test_a_cap_that_was_reached_is_announced_though_it_is_changed_at_once(hooked, change):
    cap = budget(10)
    spend(10)
    change(cap)
    assert crossed() == [(50, None), (80, None), (100, None)]


def test_a_per_user_budget_announces_each_user(hooked):
    budget(10, per_user=True)
    spend(4, user_id="ann"), spend(4, user_id="bob"), spend(5, user_id="cat")
    assert crossed() == [(50, "cat")]
    spend(1, user_id="ann")
    assert crossed() == [(50, "ann")]


def test_resuming_and_expiring_are_announced_and_old_deliveries_are_pruned(hooked):
    budget(0)
    waiting = ask()
    budget(1)
    turn(), turn(NOW + HOUR)
    told = [(each.event, each.data["id"], each.data["status"]) for each in Delivery.objects.order_by("created_at")]
    assert told == [("decision.resumed", waiting.id, "run"), ("decision.expired", waiting.id, "expired")]
    Delivery.objects.update(next_attempt_at=None)
    retries.prune(NOW + 30 * DAY + HOUR / 2)
    assert Delivery.objects.get().event == "decision.expired"


def test_a_running_server_sends_and_retries_by_itself(deployment, receiver):
    receiver.answers = [(503, {})]
    deployment.publish({"providers": [{"id": "acme"}], "items": ITEMS})
    secret = deployment.api.put("/v1/projects/p", {"webhook_url": receiver.url})["webhook_secret"]
    api = deployment.client(deployment.key, web=deployment.webs[0])
    api.put("/v1/projects/p/budgets/b", {"cap_usd": "0.5"})
    waiting = api.route(project="p", model="dollar", input_tokens=1000, max_output_tokens=0)
    api.put("/v1/projects/p/budgets/b", {"cap_usd": 10})
    eventually(lambda: len(receiver.got) == 2, 20)
    assert [(each["type"], each["data"]["id"]) for each in receiver.events(secret)] == [
        ("decision.resumed", waiting["id"])
    ] * 2
    assert receiver.got[1][0] - receiver.got[0][0] >= 5
