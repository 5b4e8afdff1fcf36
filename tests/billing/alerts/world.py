"""Channels, and the job that sends to them."""

import json

from django.utils import timezone

from billing import projects
from billing.alerts import outbox, tasks
from billing.alerts.models import Channel
from billing.alerts.wording import EVENTS
from billing.webhooks.events import announce

ADD = "/admin/alerts/channel/add/"
SITE = "https://routing.example.org"


def form(address, kind="slack", **fields):
    usual = {"name": "Operations", "events": list(EVENTS), "site_url": SITE, "enabled": "on"}
    return usual | {"kind": kind, "address": address} | fields


def add_channel(client, address, kind="slack", **fields):
    values = form(address, kind, **fields)
    page = client.post(ADD, values)
    assert page.status_code == 302, page.context["form"].errors
    return Channel.objects.get(name=values["name"])


def wallet_low(user="ann", project="default", now=None):
    data = {"user_id": user, "balance_credits": "2.5"}
    announce(projects.payer(project), "wallet.low", user, data, now or timezone.now())


def send(now=None):
    now = now or timezone.now()
    for channel in outbox.claim_due(now):
        tasks.send_message(channel, now.isoformat())


def posted(receiver):
    return [json.loads(body) for _, body, _ in receiver.got]


def slack_texts(receiver):
    """For each message, the text of each section."""
    return [[each["text"]["text"] for each in body["blocks"][1::3]] for body in posted(receiver)]
