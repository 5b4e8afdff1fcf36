"""The text that a person reads on an admin page, and the page's links and hidden fields."""

import json
import re
from html.parser import HTMLParser

VOID = {"area", "base", "br", "col", "hr", "img", "input", "link", "meta", "source", "wbr"}
# What these hold is code, data or an icon's name.
NOT_PROSE_TAGS = {"script", "style", "code", "pre", "textarea", "kbd", "svg", "datalist"}
NOT_PROSE_CLASSES = {"material-symbols-outlined", "rp-mono", "rp-code"}
SHOWN_ATTRIBUTES = ("title", "placeholder", "aria-label", "alt", "data-label", "data-confirm", "data-question")
# In the JSON that a page hands to its charts.
_LABEL = re.compile(r"label|title|text", re.I)


class PageText(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.texts, self.links, self.hidden_fields, self._open = [], [], {}, []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        classes = (given.get("class") or "").split()
        hidden = tag in NOT_PROSE_TAGS or NOT_PROSE_CLASSES.intersection(classes) or given.get("translate") == "no"
        self.texts += [given[name] for name in SHOWN_ATTRIBUTES if given.get(name)]
        if tag == "input" and given.get("type") == "submit":
            self.texts.append(given.get("value") or "")
        if tag == "input" and given.get("type") == "hidden":
            self.hidden_fields[given.get("name")] = given.get("value")
        if link := given.get("href" if tag == "a" else "hx-get"):
            self.links.append(link)
        if tag not in VOID:
            self._open.append((tag, "json" if given.get("type") == "application/json" else bool(hidden)))

    def handle_endtag(self, tag):
        if tag in dict(self._open):
            while self._open.pop()[0] != tag:
                pass

    def handle_data(self, text):
        kinds = [kind for _, kind in self._open]
        if "json" in kinds:
            self.texts += _labels(json.loads(text))
        elif text.strip() and not any(kinds):
            self.texts.append(" ".join(text.split()))


def _labels(value, name=""):
    if isinstance(value, dict):
        return [text for key, each in value.items() for text in _labels(each, key)]
    if isinstance(value, list):
        return [text for each in value for text in _labels(each, name)]
    return [value] if isinstance(value, str) and _LABEL.search(name) else []
