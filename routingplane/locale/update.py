"""Bring the catalogue up to date with the source, compile it, and list what is still to translate."""

import contextlib
import os
import re
import shutil
import string
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import django
import polib
from django.core.management import call_command
from django.core.management.commands import makemessages
from django.test import override_settings

from routingplane.locale import libraries
from rules.engine import reasons

CHECKOUT = Path(__file__).parents[2]
SOURCES = ("routingplane", "rules", "trials", "billing", "templates")
CATALOGUE = Path(__file__).parent / "zh_Hans" / "LC_MESSAGES" / "django.po"
COMPILED = CATALOGUE.with_suffix(".mo")
_PERCENT = re.compile(r"%(?:%|(?:\(\w+\))?[-+.\d]*[sdrfg])")
_TAG = re.compile(r"</?[a-z]+\b[^<>]*>")


class _Extract(makemessages.Command):
    xgettext_options = [*makemessages.Command.xgettext_options, "--keyword=Phrase"]


def extract() -> polib.POFile:
    """Every marked string. Django writes beside the files that it reads, so it gets a copy."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for name in SOURCES:
            shutil.copytree(CHECKOUT / name, name, ignore=shutil.ignore_patterns("__pycache__", "locale", "migrations"))
        for name, texts in (("rules/engine/reasons.py", reasons.TEMPLATES.values()), ("libraries.py", libraries.TEXTS)):
            Path(name).write_text("".join(f"gettext_noop({text!r})\n" for text in texts), encoding="utf-8")
        with override_settings(LOCALE_PATHS=[Path(directory, "locale")]):
            call_command(_Extract(), locale=["zh_Hans"], add_location="file", verbosity=0)
        return polib.pofile("locale/zh_Hans/LC_MESSAGES/django.po")


def faults(catalogue: polib.POFile) -> Iterator[str]:
    for entry in catalogue:
        text = entry.msgstr_plural[0] if entry.msgid_plural else entry.msgstr
        if not entry.translated():
            yield f"{'Fuzzy' if entry.fuzzy else 'Not translated'}: {entry.msgid}"
        elif _placeholders(text) != _placeholders(entry.msgid_plural or entry.msgid):
            yield f"Placeholders differ: {entry.msgid}"


def _placeholders(text: str) -> set[str]:
    """Those of both of Python's formats, and HTML tags."""
    try:
        fields = {f"{{{name}:{spec}}}" for _, name, spec, _ in string.Formatter().parse(text) if name is not None}
    except ValueError:
        fields = {"unpaired brace"}
    return {*fields, *_PERCENT.findall(text), *_TAG.findall(text)}


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tests.settings")
    django.setup()
    catalogue = polib.pofile(str(CATALOGUE), wrapwidth=0)
    catalogue.merge(extract())
    catalogue[:] = sorted((each for each in catalogue if not each.obsolete), key=lambda each: each.occurrences[0])
    for entry in catalogue:
        # Chinese has one form. Merging adds an empty second one, which would keep the entry out of the compiled file.
        entry.msgstr_plural.pop(1, None)
        # xgettext takes "5% share" for a format. Ours all have names.
        if "python-format" in entry.flags and "%(" not in entry.msgid + entry.msgid_plural:
            entry.flags.remove("python-format")
    catalogue.save()
    catalogue.save_as_mofile(str(COMPILED))
    sys.exit("\n".join(faults(catalogue)) or None)


if __name__ == "__main__":
    main()
