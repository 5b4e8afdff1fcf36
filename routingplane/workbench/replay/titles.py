"""What a replay is of. Its title is stored in English, and translated for whoever opens it."""

import re

from django.utils.translation import gettext, gettext_noop

DRAFT = gettext_noop("The draft")
ROLLBACK = gettext_noop("Rolling back to version {number}")
RULE = gettext_noop('Impact of the unsaved rule "{name}"')
NAMELESS_RULE = gettext_noop("Impact of the unsaved rule")
WITH_DRAFT = gettext_noop("{title}, with the rest of the draft")


def translated(title: str) -> str:
    """Any other title is the name of an uploaded file."""
    for template in (WITH_DRAFT, DRAFT, ROLLBACK, RULE, NAMELESS_RULE):
        if found := re.fullmatch(re.sub(r"\{(\w+)}", r"(?P<\1>.*)", template), title):
            parts = {name: translated(text) if name == "title" else text for name, text in found.groupdict().items()}
            return gettext(template).format_map(parts)
    return title
