"""Fills in admin forms as a browser would: from what the page shows."""

from html.parser import HTMLParser

from django.contrib.messages import get_messages

from rules import publish, snapshot
from rules.engine.document import to_plain
from rules.models import Review

ITEMS = [
    {"id": "haiku", "provider": "acme", "name": "Haiku", "tier": "lite", "price": {"input": 1, "output": 5}},
    {"id": "flash", "provider": "acme", "name": "Flash", "order": -5, "price": {"input": 2, "output": 8}},
    {"id": "sonnet", "provider": "acme", "name": "Sonnet", "tier": "craft", "price": {"input": 3, "output": 15}},
]


class _Inputs(HTMLParser):
    def __init__(self, form):
        super().__init__()
        self.form, self.data, self.inside, self.inert, self.open, self.chosen = form, {}, False, False, None, False

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name, value = given.get("name"), given.get("value") or ""
        if tag == "form":
            self.inside = given.get("id") == self.form
        self.inert |= tag == "template"
        if self.inert or "disabled" in given or not (self.inside or given.get("form") == self.form):
            return
        if tag in ("select", "textarea") and name:
            self.open, self.chosen = (tag, name), False
            self.data.setdefault(name, []).append("")
        elif tag == "option" and self.open and (not self.chosen or "selected" in given):
            self.data[self.open[1]][-1], self.chosen = value, True
        elif tag == "input" and given["type"] in ("checkbox", "radio"):
            if "checked" in given:
                self.data.setdefault(name, []).append(value or "on")
        elif tag == "input":
            self.data.setdefault(name, []).append(value.replace("\n", ""))

    def handle_data(self, text):
        if self.open and self.open[0] == "textarea":
            self.data[self.open[1]][-1] += text

    def handle_endtag(self, tag):
        self.inert &= tag != "template"
        self.inside &= tag != "form"
        if tag in ("select", "textarea"):
            self.open = None


def inputs(reply, form="editing"):
    assert reply.status_code == 200
    parser = _Inputs(form)
    parser.feed(reply.text)
    return parser.data


def submit(client, url, page=None, **typed):
    """`None` unticks a box. Two underscores in a name stand for a dot."""
    data = inputs(page or client.get(url)) | {name.replace("__", "."): value for name, value in typed.items()}
    return client.post(url, {name: value for name, value in data.items() if value is not None})


def act(client, url, action, *keys, **more):
    return client.post(url, {"action": action, "_selected_action": keys, **more})


def said(reply):
    """The messages that the next page will show."""
    return " ".join(str(each) for each in get_messages(reply.wsgi_request))


def errors(reply):
    assert reply.status_code == 200
    return {name: " ".join(texts) for name, texts in reply.context["form"].errors.items()}


def live():
    return to_plain(snapshot.document_of(publish.newest()))


def live_entry(section, key):
    return next((each for each in live().get(section, []) if each["id"] == key), None)


def version():
    return publish.newest().number


def start_review():
    Review.objects.update_or_create(id=1, defaults={"enabled": True})
