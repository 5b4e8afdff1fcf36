"""What every editing form has: sections, a guard against overwriting another's change, and refusals in place."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec
from django import forms
from django.db.models import Model
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.errors import InvalidAt, Refusal, invalid_from
from rules import workflow
from rules.admin.fields import Optional

T = TypeVar("T")
# Not part of any policy, and changed without a form.
_OPERATIONAL = ("in_service", "secret", "changed")
_POSITION = re.compile(r"^(?:rules|items|providers)\[\d+\]\.?")


class Section(NamedTuple):
    title: Any
    fields: Sequence[Any]
    intro: Any = ""
    folded: bool = False


def fingerprint(row: Model) -> str:
    values = [getattr(row, field.attname) for field in row._meta.fields if field.name not in _OPERATIONAL]
    return sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:20]


def convert(data: Any, part: type[T]) -> T:
    try:
        return msgspec.convert(data, part)
    except msgspec.ValidationError as error:
        raise invalid_from(error) from None


def given(values: dict[str, Any]) -> dict[str, Any]:
    """Without what was left blank. Zero is a value."""
    return {name: value for name, value in values.items() if value is not False and value not in (None, "", [], {})}


def in_words(refusal: Refusal, beside: str | None = None) -> str:
    """A row's position in the whole document means nothing on a form. Nor does the name of the field it is `beside`."""
    if isinstance(refusal, InvalidAt):
        place = _POSITION.sub("", refusal.param or "")
        refusal = InvalidAt(refusal.fault, "" if place == beside else place)
    return refusal.translated(gettext).replace("`", "")


def listed(labels: Iterable[Any]) -> str:
    return ", ".join(map(str, labels))


def _is_set(field: forms.BoundField) -> bool:
    return field.value() not in (None, "", False, [], {}) and str(field.value()) != str(field.field.initial)


class RowForm(forms.ModelForm):
    layout: ClassVar[Sequence[Section]] = ()
    seen = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, *args: Any, user: Any = None, **options: Any) -> None:
        super().__init__(*args, **options)
        self.user = user
        self.adding = self.instance._state.adding
        if not self.adding:
            self.initial.update(self.stored(), seen=fingerprint(self.instance))
            if key := self.fields.get(self.instance._meta.pk.name):
                key.disabled = True

    def stored(self) -> dict[str, Any]:
        """The row's values for the fields that are not its columns."""
        return {}

    def complete(self) -> None:
        """Set the row's remaining columns from a form whose fields are valid. May raise a refusal."""

    def full_clean(self) -> None:
        super().full_clean()
        if self.is_bound and not self.errors:
            try:
                self.complete()
            except Refusal as refusal:
                self.refuse(refusal)

    def refuse(self, refusal: Refusal) -> None:
        name = re.sub(r"^\w+\[\d+\]\.|\[\d+\]$", "", refusal.param or "")
        if name in self.fields and not self[name].is_hidden:
            self.add_error(name, in_words(refusal, name))
        else:
            self.add_error(None, in_words(refusal))

    def check_for_conflict(self) -> None:
        """The form comes back with the person's own values, and a second save is a knowing one."""
        if self.adding or self.data.get("seen") == self.initial["seen"]:
            return
        kind, differing = self.instance._meta.verbose_name, listed(self.changes())
        sentences = [
            gettext("Someone else changed this {kind} while you were editing it, so nothing was saved.").format(
                kind=kind
            ),
            differing and gettext("Your form differs from theirs in: {differing}.").format(differing=differing),
            gettext("Open the page afresh to start from their version, or save again to replace it with yours."),
        ]
        self.add_error(None, " ".join(filter(None, sentences)))
        self.data = self.data.copy()  # type: ignore[attr-defined]
        self.data["seen"] = self.initial["seen"]

    def changes(self) -> list[Any]:
        names = [name for name in self.changed_data if name not in ("note", "confirm") and not self[name].is_hidden]
        return [self[name].label for name in names]

    def write(self) -> None:
        if self.adding:
            self.instance.save(force_insert=True)
        else:
            columns = [each for each in self.instance._meta.fields if not each.primary_key]
            self.instance.save(update_fields=[each.name for each in columns if each.name not in _OPERATIONAL])

    def sections(self) -> Iterator[Section]:
        for section in self.layout:
            if fields := [self[name] for name in section.fields if name in self.fields]:
                folded = section.folded and not any(each.errors or _is_set(each) for each in fields)
                yield section._replace(fields=fields, folded=folded)


class PolicyForm(RowForm):
    note = Optional(_("Reason for this change"), _("Optional. It is kept in the policy's history."), max_length=500)
    confirm = forms.CharField(required=False)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # `complete` adds what is allowed but probably a mistake. The form is then saved only once that is confirmed.
        self.doubts: list[str] = []
        self.remarks: list[str] = []
        # A draft is one version, whose note is asked for when it is published.
        if workflow.state().enabled:
            del self.fields["note"]

    def full_clean(self) -> None:
        super().full_clean()
        if self.doubts and not self.errors and self.cleaned_data["confirm"] != self.confirmation():
            self.add_error("confirm", gettext("Confirm this first."))

    def confirmation(self) -> str:
        """Confirming one doubt does not confirm another that arises afterwards."""
        return sha256("\n".join(self.doubts).encode()).hexdigest()[:16]


class RetiringForm(PolicyForm):
    """For a table whose deleted rows stay, and keep their ids."""

    def clean_id(self) -> str:
        key: str = self.cleaned_data["id"]
        model: type[Model] = type(self.instance)
        if self.adding and model._default_manager.filter(pk=key, retired=True).exists():
            noun = model._meta.verbose_name
            raise forms.ValidationError(
                gettext("A deleted {noun} has this id. Restore it from the list's Deleted filter.").format(noun=noun)
            )
        return key
