"""Form fields whose values are spelt as in a policy document."""

import csv
import io
import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from itertools import zip_longest
from typing import Any

import msgspec
from django import forms
from django.core.validators import ProhibitNullCharactersValidator
from django.forms.utils import flatatt
from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.fields import choices
from routingplane.core.language import Phrase, translated
from rules.engine.money import plain


def choice(label: Any, values: Iterable[str], blank: Any, help_text: Any = "") -> forms.ChoiceField:
    return forms.ChoiceField(label=label, choices=[("", blank), *choices(values)], required=False, help_text=help_text)


def tick(label: Any, help_text: Any = "") -> forms.BooleanField:
    return forms.BooleanField(label=label, required=False, help_text=help_text)


class Optional(forms.CharField):
    def __init__(self, label: Any, help_text: Any = "", *, required: bool = False, **options: Any) -> None:
        super().__init__(label=label, help_text=help_text, required=required, **options)

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:
            return self.to_python(self.prepare_value(initial)) != self.to_python(data)
        except forms.ValidationError:
            return True


class _ModelSelect(forms.Widget):
    """The page's script adds the options from one list, so that many pickers over many models render quickly."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        attributes = flatatt(self.build_attrs(self.attrs, attrs))
        return format_html(
            '<select name="{0}"{1}><option value="{2}">{2}</option></select>', name, attributes, value or ""
        )


class ModelPicker(Optional):
    """An item id. Whether it exists is checked with the rest of the policy.

    It offers the real models of one `category`, or of any if that is empty, and with `virtual` the virtual ones too.
    """

    def __init__(
        self,
        label: Any,
        help_text: Any = "",
        *,
        category: str = "llm",
        auto: bool = False,
        virtual: bool = False,
        **options: Any,
    ) -> None:
        blank = options.pop("blank", _("Choose a model"))
        offered = {"data-models": category, "data-auto": auto, "data-virtual": virtual, "data-blank": blank}
        super().__init__(label, help_text, strip=False, widget=_ModelSelect(offered), **options)


class Values(Optional):
    """A list of names, with commas between them. One that holds a comma goes in double quotes."""

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, list):
            return value
        return ", ".join('"' + each.replace('"', '""') + '"' if {",", '"'} & set(each) else each for each in value)

    def to_python(self, value: Any) -> Any:
        # Django's own check sees only the list's repr, and PostgreSQL cannot store the character in JSON.
        ProhibitNullCharactersValidator()(value)
        try:
            lines = list(csv.reader(io.StringIO(value or "", newline=""), skipinitialspace=True, strict=True))
        except csv.Error:
            raise forms.ValidationError(
                gettext("Put commas between the values, and close every double quote.")
            ) from None
        return [name for line in lines for each in line if (name := each.strip())]


class Number(Optional):
    """Zero or more. A whole number stays whole, so that saving a form untouched changes nothing."""

    def __init__(self, label: Any, help_text: Any = "", *, most: int, whole: bool = False, **options: Any) -> None:
        self.checked = (forms.IntegerField if whole else forms.FloatField)(min_value=0, max_value=most, required=False)
        widget = forms.TextInput({"inputmode": "numeric" if whole else "decimal"})
        super().__init__(label, help_text, widget=widget, **options)

    def to_python(self, value: Any) -> Any:
        text = super().to_python(value)
        number = self.checked.clean(text)
        return int(number) if text and text.isdecimal() else number


class Amount(Optional):
    widget = forms.TextInput({"inputmode": "decimal"})

    def to_python(self, value: Any) -> Any:
        text = super().to_python(value)
        try:
            return plain(text, gettext("This")) if text else None
        except ValueError as error:
            fault = Phrase("{fault}.", fault=error.args[0])
            raise forms.ValidationError(translated(fault, gettext).replace("`", "")) from None


class Share(Amount):
    """A fraction of one, shown as a percentage."""

    def prepare_value(self, value: Any) -> Any:
        return f"{(Decimal(str(value)) * 100).normalize():f}" if isinstance(value, int | float) else value

    def to_python(self, value: Any) -> Any:
        if (percent := super().to_python(value)) is None:
            return None
        if Decimal(percent) > 100:
            raise forms.ValidationError(gettext("This must be between 0 and 100."))
        return float(Decimal(percent) / 100)


class Instant(Optional):
    widget = forms.TextInput({"type": "datetime-local"})

    def prepare_value(self, value: Any) -> Any:
        return value[:19] if isinstance(value, str) else value

    def to_python(self, value: Any) -> Any:
        moment: datetime | None = forms.DateTimeField().to_python(value)
        try:
            return moment and moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
        except OverflowError:
            raise forms.ValidationError(gettext("Enter a valid date and time.")) from None


class Json(forms.JSONField):
    """Empty where there is nothing, and indented where there is. What was typed comes back as it was typed."""

    widget = forms.Textarea({"rows": 6, "spellcheck": "false"})

    def bound_data(self, data: Any, initial: Any) -> Any:
        return data

    def prepare_value(self, value: Any) -> Any:
        return value if value is None or isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)

    def to_python(self, value: Any) -> Any:
        try:
            return msgspec.json.decode(value) if value and value.strip() else None
        except (msgspec.DecodeError, RecursionError) as error:
            raise forms.ValidationError(gettext("This cannot be read as JSON: {error}.").format(error=error)) from None


class _RowsWidget(forms.Widget):
    use_fieldset = True

    def __init__(self, columns: Mapping[str, forms.Field], add: Any, shares: bool) -> None:
        super().__init__()
        self.columns, self.add, self.shares = columns, add, shares

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[dict[str, str]]:
        posted = zip_longest(*(data.getlist(f"{name}.{column}") for column in self.columns), fillvalue="")
        return [dict(zip(self.columns, cells, strict=True)) for cells in posted if any(cells)]

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        def cells(row: dict[str, Any]) -> list[str]:
            return [
                field.widget.render(
                    f"{name}.{key}", field.prepare_value(row.get(key)), {"aria-label": str(field.label)}
                )
                for key, field in self.columns.items()
            ]

        context = {"widget": self, "name": name, "rows": [cells(row) for row in value or ()], "blank": cells({})}
        return render_to_string("rules/editing/rows.html", context)


class Rows(forms.Field):
    """A list of mappings, as a table to which rows are added."""

    def __init__(
        self, label: Any, help_text: Any = "", *, add: Any, shares: bool = False, **columns: forms.Field
    ) -> None:
        self.columns = columns
        super().__init__(label=label, help_text=help_text, required=False, widget=_RowsWidget(columns, add, shares))

    def to_python(self, value: Any) -> Any:
        rows = []
        for number, row in enumerate(value or (), 1):
            cleaned = {}
            for key, field in self.columns.items():
                try:
                    cleaned[key] = field.clean(field.prepare_value(row.get(key)))
                except forms.ValidationError as error:
                    fault = error.messages[0]
                    raise forms.ValidationError(
                        gettext("Row {number}, {label}: {fault}").format(number=number, label=field.label, fault=fault)
                    ) from None
            rows.append({key: cell for key, cell in cleaned.items() if cell is not None})
        return rows

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:
            return self.to_python(self.prepare_value(initial)) != self.to_python(data)
        except forms.ValidationError:
            return True


class ModelList(Rows):
    """Item ids, in order."""

    def __init__(self, label: Any, help_text: Any = "", *, add: Any = "", **offered: Any) -> None:
        super().__init__(label, help_text, add=add or _("Add a model"), model=ModelPicker(_("Model"), **offered))

    def prepare_value(self, value: Any) -> Any:
        return [{"model": each} if isinstance(each, str) else each for each in value or ()]

    def to_python(self, value: Any) -> Any:
        return [row["model"] for row in super().to_python(value)]


class Metadata(Rows):
    """Keys, each with the values that it may have."""

    def __init__(self, label: Any, help_text: Any = "") -> None:
        key, values = Optional(_("Key"), required=True), Values(_("Is one of"), required=True)
        super().__init__(label, help_text, add=_("Add a key"), key=key, values=values)

    def prepare_value(self, value: Any) -> Any:
        return [{"key": key, "values": each} for key, each in value.items()] if isinstance(value, dict) else value

    def to_python(self, value: Any) -> Any:
        rows = super().to_python(value)
        if len(wanted := {row["key"]: row["values"] for row in rows}) < len(rows):
            raise forms.ValidationError(gettext("A key is listed twice. Put all its values in one row."))
        return wanted


class Headers(Rows):
    """HTTP headers, each with its value."""

    def __init__(self, label: Any, help_text: Any = "") -> None:
        name, value = Optional(_("Name"), required=True), Optional(_("Value"))
        super().__init__(label, help_text, add=_("Add a header"), name=name, value=value)

    def prepare_value(self, value: Any) -> Any:
        return [{"name": name, "value": each} for name, each in value.items()] if isinstance(value, dict) else value

    def to_python(self, value: Any) -> Any:
        rows = super().to_python(value)
        if len(headers := {row["name"]: row["value"] for row in rows}) < len(rows):
            raise forms.ValidationError(gettext("A header is listed twice. Put all its values in one row."))
        return headers
