"""Compares an answer with what a case wants of it.

Maps and lists match by their start. A map's key may be a dotted path, in which a number picks from a list (`-1` is the
last). A value may also be `~text` (holds that text), `!text` (is there, and does not hold it), `#3` (has three
entries), `1..60` (a number in that range), `(absent)` or `{one_of: [..]}`.
"""

import re

ABSENT = "(absent)"
NUMBER = r"-?\d+(?:\.\d+)?"


def field(value, path):
    if isinstance(value, dict) and path in value:
        return value[path]
    name, _, rest = str(path).partition(".")
    try:
        value = value[int(name) if isinstance(value, list) else name]
    except (KeyError, IndexError, TypeError, ValueError):
        return ABSENT
    return field(value, rest) if rest else value


def differences(got, wanted, place="answer"):
    if isinstance(wanted, dict) and "one_of" in wanted:
        if all(list(differences(got, each)) for each in wanted["one_of"]):
            yield f"{place} is {got!r}, not one of {wanted['one_of']}"
    elif isinstance(wanted, dict) and wanted and isinstance(got, dict | list):
        for path, value in wanted.items():
            yield from differences(field(got, path), value, f"{place}.{path}")
    elif isinstance(wanted, list) and wanted and isinstance(got, list) and len(got) >= len(wanted):
        for index, value in enumerate(wanted):
            yield from differences(got[index], value, f"{place}[{index}]")
    elif isinstance(wanted, str) and wanted.startswith("~"):
        if got == ABSENT or wanted[1:] not in str(got):
            yield f"{place} is {got!r}, without {wanted[1:]!r}"
    elif isinstance(wanted, str) and wanted.startswith("!"):
        if got == ABSENT or wanted[1:] in str(got):
            yield f"{place} is {got!r}, not a value without {wanted[1:]!r}"
    elif isinstance(wanted, str) and re.fullmatch(r"#\d+", wanted):
        if not isinstance(got, list | dict) or len(got) != int(wanted[1:]):
            yield f"{place} is {got!r}, which does not have {wanted[1:]} entries"
    elif isinstance(wanted, str) and (ends := re.fullmatch(rf"({NUMBER})\.\.({NUMBER})", wanted)):
        if not (re.fullmatch(NUMBER, str(got)) and float(ends[1]) <= float(got) <= float(ends[2])):
            yield f"{place} is {got!r}, not within {wanted}"
    elif got != wanted or type(got) is not type(wanted):
        yield f"{place} is {got!r}, not {wanted!r}"
