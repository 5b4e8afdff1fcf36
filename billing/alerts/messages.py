"""Merges alerts into one short message, in a form that every kind of channel can show."""

from typing import NamedTuple

from django.db.models import Count, QuerySet
from django.urls import reverse

from billing.alerts.models import Alert, Channel
from billing.alerts.wording import EVENTS

LINES_A_SECTION = 5
LINK_TEXT = "Open in routingplane"


class Section(NamedTuple):
    """Only `text` holds anything that a user wrote. It must be shown as plain text."""

    title: str
    text: str
    link: str


class Message(NamedTuple):
    sections: list[Section]

    @property
    def title(self) -> str:
        return "routingplane: " + "; ".join(each.title for each in self.sections)


def merge(channel: Channel, alerts: QuerySet[Alert]) -> Message:
    """One section for each kind of event, with its newest alerts and a count of the rest."""
    totals = dict(alerts.values_list("event").annotate(Count("id")))
    sections = []
    for name, event in EVENTS.items():
        if total := totals.get(name):
            shown = list(alerts.filter(event=name).order_by("-created_at", "text")[:LINES_A_SECTION])
            rest = total - len(shown)
            lines = [each.text for each in shown] + ([f"And {rest:,} more."] if rest else [])
            title = event.title if total == 1 else f"{event.title} ({total:,})"
            sections.append(Section(title, "\n".join(lines), channel.site_url + reverse(event.page)))
    return Message(sections)


def sample(channel: Channel) -> Message:
    """What "Send a test" sends."""
    wanted = ", ".join(event.title for name, event in EVENTS.items() if name in channel.events)
    link = channel.site_url + reverse("admin:alerts_channel_change", args=[channel.pk])
    return Message([Section("Test message", f"This channel works. It will get these alerts: {wanted}.", link)])
