from datetime import timedelta

import pytest
from django.utils import timezone

from billing import projects
from billing.alerts import outbox, tasks
from billing.alerts.models import Alert
from billing.alerts.senders import feishu
from billing.models import Delivery
from billing.webhooks.events import announce, announce_all, is_heard
from rules import publish, workflow
from rules.catalog import health
from rules.catalog.models import Item
from tests.billing.alerts.world import SITE, add_channel, posted, send, slack_texts, wallet_low
from tests.billing.world import DAY, MINUTE, budget, project, spend

pytestmark = pytest.mark.usefixtures("world")
MARKUP = "<!channel> <at id=all></at> *&\nBcc:"
FEISHU_OK = (200, {}, b'{"code": 0, "msg": "success"}')


@pytest.fixture
def operator(staff):
    return staff("operator")


@pytest.fixture
def slack(operator, receiver):
    return add_channel(operator, receiver.url)


def test_slack_gets_a_readable_message_with_a_link_once(slack, receiver):
    wallet_low(), wallet_low()
    tasks.send_alerts()
    wallet_low()
    send(timezone.now() + DAY)
    (body,) = posted(receiver)
    header, section, context = body["blocks"]
    assert (body["text"], header["text"]["text"]) == ("routingplane: Wallet running low", "Wallet running low")
    assert section["text"]["text"] == 'User "ann" has 2.5 credits left in project "default".'
    assert context["elements"][0]["text"].startswith(f"<{SITE}/admin/billing/")
    assert not Delivery.objects.exists()


def test_thousands_of_events_make_one_message_a_minute(slack, receiver):
    now, payer = timezone.now(), projects.payer("default")
    pauses = {str(n): {"user_id": f"u{n}", "waiting": {"budget": "cap"}} for n in range(2000)}
    announce_all(payer, "decision.paused", pauses, now)
    send(now)
    announce(payer, "decision.paused", "more", {"waiting": {"budget": "wallet"}}, now)
    wallet_low(now=now)
    send(now + MINUTE - timedelta(seconds=1))
    assert len(receiver.got) == 1
    send(now + MINUTE)
    (first,), (paused, _) = slack_texts(receiver)
    assert first.splitlines()[0] == 'A call for user "u0" is paused in project "default": budget "cap" has no room.'
    assert first.splitlines()[5:] == ["And 1,995 more."]
    assert paused == 'A call is paused in project "default": the wallet has too few credits.'
    assert posted(receiver)[1]["text"] == "routingplane: Work paused; Wallet running low"


def test_a_failed_message_is_retried_and_at_last_given_up(slack, receiver):
    receiver.answers = [(500, {})] * 20
    wallet_low(now=(now := timezone.now()))
    while now:
        send(now)
        now = Alert.objects.get().next_attempt_at
    assert (len(receiver.got), Alert.objects.get().last_error) == (10, "Answered 500")


def test_an_alert_whose_sender_died_is_sent_later(slack, receiver):
    wallet_low(now=(now := timezone.now()))
    assert outbox.claim_due(now) == [slack.pk]
    send(now + MINUTE)
    assert (len(receiver.got), Alert.objects.get().next_attempt_at) == (1, None)


def test_a_channel_gets_only_its_events_and_projects(operator, receiver):
    project("shop")
    add_channel(operator, receiver.url, events=["wallet.low"], projects="shop")
    add_channel(operator, receiver.url, name="Off", enabled="")
    assert is_heard(projects.payer("shop"), "wallet.low")
    assert not is_heard(projects.payer("shop"), "wallet.empty")
    wallet_low("ann"), wallet_low("bob", "shop")
    send()
    assert slack_texts(receiver) == [['User "bob" has 2.5 credits left in project "shop".']]


def test_a_users_text_stays_text_in_slack(slack, receiver):
    wallet_low(MARKUP)
    send()
    text = posted(receiver)[0]["blocks"][1]["text"]
    assert (text["type"], text["emoji"]) == ("plain_text", False)
    assert '"&lt;!channel&gt; &lt;at id=all&gt;&lt;/at&gt; *&amp;\\nBcc:"' in text["text"]


def test_feishu_gets_a_signed_card_in_which_a_users_text_stays_text(operator, receiver):
    receiver.answers = [FEISHU_OK]
    add_channel(operator, receiver.url, "feishu", signing_secret="demo")
    wallet_low(MARKUP)
    send()
    (body,) = posted(receiver)
    assert body["sign"] == feishu.signature(int(body["timestamp"]), "demo")
    assert feishu.signature(100, "demo") == "jquNHnVOwmDRfw+vqTIrY5dooJAgi5EcRtLsQE4wfXg="
    *texts, action = body["card"]["elements"]
    assert [each["text"]["tag"] for each in texts if "<at" in each["text"]["content"]] == ["plain_text"]
    assert action["actions"][0]["url"].startswith(SITE)
    assert Alert.objects.get().sent_at


@pytest.mark.parametrize(
    ("answer", "error"),
    [(b'{"code": 19021}', "the signing secret is wrong"), (b"<html>", "not come from a Feishu bot")],
)
def test_feishu_refuses_with_the_status_200(operator, receiver, answer, error):
    receiver.answers = [(200, {}, answer)]
    add_channel(operator, receiver.url, "feishu")
    wallet_low()
    send()
    assert error in Alert.objects.get(sent_at=None).last_error


def test_mail_has_a_users_text_only_in_its_plain_body(operator, settings, mailoutbox):
    settings.EMAIL_URL = "memorymail://"
    add_channel(operator, "ops@example.org; finance@example.org", "email")
    wallet_low(MARKUP)
    send()
    (mail,) = mailoutbox
    assert (mail.to, mail.subject) == (["ops@example.org", "finance@example.org"], "routingplane: Wallet running low")
    assert mail.message().get_content_type() == "text/plain"
    assert "<!channel>" in mail.body.splitlines()[1]
    assert mail.body.splitlines()[2].startswith(SITE)


def test_a_threshold_is_told_though_the_project_has_no_webhook(slack, receiver):
    budget(10)
    spend(5, now=timezone.now())
    budget(20)
    send()
    assert slack_texts(receiver) == [
        ['Budget "cap" of project "default" has reached 50%: $5 spent and $0 held, of $10.']
    ]


def test_a_model_that_keeps_going_down_is_told_once(slack, receiver, monkeypatch):
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)
    for _ in range(2):
        health.failed("dime", "limit", "Answered 429")
        health.restore("dime")
    send()
    assert slack_texts(receiver) == [['Model "dime" is out of service and cooling down: Answered 429']]


def test_a_draft_is_told_once_however_often_it_is_edited(slack, receiver):
    workflow.configure(enabled=True, second_person=False)
    for name in ("One", "Two"):
        with publish.editing("ann"):
            Item.objects.filter(id="dime").update(name=name)
    send()
    assert slack_texts(receiver) == [['"ann" has changed the policy. The draft goes live once someone publishes it.']]


def test_a_rollout_is_told_when_it_starts_and_when_it_ends(slack, receiver, api, staff):
    rollout = api.post("/v1/rollouts", {"rule": "all", "target": {"model": "dime"}}).json()["id"]
    page = staff("analyst").get(f"/admin/audit/result/{api.route(user_id='ann')['id']}/").text
    assert f'<a href="/admin/rollouts/{rollout}/">' in page
    api.post(f"/v1/rollouts/{rollout}/stop")
    send()
    ((started, stopped),) = slack_texts(receiver)
    assert started.startswith('Rollout of rule "all": It started at 5%')
    assert "stopped" in stopped
    assert f"{SITE}/admin/rollouts/" in str(posted(receiver))
