"""English text that the admin can show in its reader's language. It needs no Django, so the engine can use it."""

from collections.abc import Callable
from typing import Self


class Phrase(str):
    """An English string that remembers its template. `make messages` puts each template in the catalogue.

    The API, commands and logs use it as the string that it is. An argument may be a phrase itself.
    """

    template: str
    args: dict[str, object]

    def __new__(cls, template: str, /, **args: object) -> Self:
        phrase = super().__new__(cls, template.format_map(args) if args else template)
        phrase.template, phrase.args = template, args
        return phrase


def translated(text: str, translate: Callable[[str], str]) -> str:
    """A phrase with each template passed through `translate`, such as Django's `gettext`. Other text stays as it is."""
    if not isinstance(text, Phrase):
        return text
    args = {name: translated(arg, translate) if isinstance(arg, Phrase) else arg for name, arg in text.args.items()}
    return translate(text.template).format_map(args) if args else translate(text.template)
