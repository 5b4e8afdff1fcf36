"""The admin of a table that is part of the policy: one change, by any means, is one version."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import F, QuerySet
from django.db.models.functions import Collate
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import translation
from django.utils.html import format_html
from django.utils.text import capfirst, format_lazy
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core import database
from routingplane.core.errors import Conflict, Invalid
from rules import publish, workflow
from rules.admin.base import Change, RowAdmin
from rules.engine.vocabulary import MAX_COUNT
from rules.findings import current_findings
from rules.models import Rule
from rules.review.lint import Finding

_POSITION = forms.IntegerField(min_value=-MAX_COUNT, max_value=MAX_COUNT)
_WARNED = 3


def _findings() -> list[Finding]:
    return [each for found in current_findings().values() for each in found]


def by_id() -> Any:
    """The engine compares ids by code point, which is not how PostgreSQL sorts by default."""
    return (Collate("id", "C") if database.is_postgres() else F("id")).asc()


def warn_of_stops(request: HttpRequest, edit: publish.Edit) -> None:
    for name in edit.stops:
        messages.warning(request, gettext('This change stops the rollout of "{name}".').format(name=name))


class PolicyAdmin(RowAdmin):
    show_full_result_count = True
    position = ""
    """The column that orders the rows, if it can be edited in the list."""
    position_name: Any = ""

    @contextmanager
    def changing(self, request: HttpRequest) -> Iterator[Change]:
        change, known = Change(), set(_findings())
        with publish.editing(request.user.get_username()) as edit:
            yield change
            with translation.override(None):
                edit.note = f"{change.reason} ({change.what})" if change.reason else str(change.what)
        if edit.published:
            messages.success(
                request, gettext("{what}: live as version {version}.").format(what=change.what, version=edit.version)
            )
        elif edit.drafted:
            messages.success(
                request,
                gettext("{what}: saved to the draft. Version {version} is still live.").format(
                    what=change.what, version=edit.version
                ),
            )
        else:
            messages.info(
                request,
                gettext("Saved. The policy is the same as version {version}, which is live.").format(
                    version=edit.version
                ),
            )
        warn_of_stops(request, edit)
        # A change to one row is often felt in others: a rule hides those after it, and a model is their target.
        saved = change.row.pk if isinstance(change.row, Rule) else ""
        found = [each for each in _findings() if each not in known or each.rule == saved]
        for finding in found[:_WARNED]:
            messages.warning(request, str(finding))
        if more := len(found[_WARNED:]):
            messages.warning(request, gettext("And {count:,} more: the rule list shows them all.").format(count=more))

    def form_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        drafts = workflow.state().enabled
        return {
            "effect": gettext("Saving adds this to the draft.")
            if drafts
            else gettext("Saving makes this live at once.")
        }

    def set_all(self, request: HttpRequest, rows: QuerySet, what: Any, **values: Any) -> None:
        """`what` is a lazy sentence with a place for the `subject`."""
        with self.attempting(request) as change:
            change.what = format_lazy(what, subject=self.named(list(rows)))
            rows.update(**values)

    def position_input(self, row: Any) -> str:
        """It belongs to a form of its own, so that Enter does not run a bulk action."""
        return format_html(
            '<input class="rp-input rp-position" form="positions" type="number" name="to.{0}" value="{1}" '
            'aria-label="{2}"><input form="positions" type="hidden" name="from.{0}" value="{1}">',
            row.pk,
            getattr(row, self.position),
            capfirst(gettext("{column} of {name}").format(column=self.position_name, name=row)),
        )

    def get_list_display(self, request: HttpRequest) -> Any:
        editable = self.has_change_permission(request)
        return [f"edit_{name}" if editable and name == self.position else name for name in self.list_display]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        if self.position and "_positions" in request.POST:
            return self._save_positions(request)
        editable = bool(self.position) and self.has_change_permission(request)
        context = {"positions": editable, "drafted": bool(workflow.state().editors)}
        return super().changelist_view(request, context | (extra_context or {}))

    def _save_positions(self, request: HttpRequest) -> HttpResponse:
        if not self.has_change_permission(request):
            raise PermissionDenied
        posted = {name[3:]: request.POST[name] for name in request.POST if name.startswith("to.") and "\0" not in name}
        moved = {key: text for key, text in posted.items() if text != request.POST.get(f"from.{key}")}
        with self.attempting(request) as change:
            rows = self.model.objects.in_bulk(moved)
            for key, text in moved.items():
                if key not in rows or str(getattr(rows[key], self.position)) != request.POST.get(f"from.{key}"):
                    raise Conflict(
                        gettext('Someone else changed "{name}" while you were editing the list.').format(name=key)
                    )
                try:
                    self.model.objects.filter(pk=key).update(**{self.position: _POSITION.clean(text)})
                except forms.ValidationError as error:
                    raise Invalid(
                        gettext('The {column} of "{name}": {fault}').format(
                            column=self.position_name, name=rows[key], fault=error.messages[0]
                        )
                    ) from None
            change.what = format_lazy(
                _("Changed the {column} of {subject}"),
                column=self.position_name,
                subject=self.named(list(rows.values())),
            )
        return redirect(request.get_full_path())
