"""An admin whose every write goes through one context, `changing`, and whose refusals are shown, never raised."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, ClassVar, NamedTuple

from django.contrib import messages
from django.contrib.admin import action
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.utils import quote, unquote
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.functional import lazy
from django.utils.html import format_html
from django.utils.text import format_lazy
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from unfold.admin import ModelAdmin

from routingplane.core import database
from routingplane.core.errors import Conflict, Refusal
from rules.admin.forms import RowForm, fingerprint, in_words, listed
from rules.admin.pickers import model_options
from rules.review.describe import series

SHOWN = 50


class Link(NamedTuple):
    text: Any
    url: str


@dataclass
class Change:
    """`what` is a sentence with no full stop, such as: Added rule "Images".

    It is lazy where it is both shown in the reader's language and stored in English.
    """

    what: Any = ""
    reason: str = ""
    row: Model | None = None


class _Unsaved(Exception):
    """Leaves `changing` with nothing written."""


def address(model: type[Model], page: str, key: Any = None) -> str:
    name = f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}"
    return reverse(name, args=[] if key is None else [quote(key)])


def _fingerprint_of_all(rows: Iterable[Model]) -> str:
    return sha256("".join(sorted(map(fingerprint, rows))).encode()).hexdigest()


def badge(text: Any, tone: str = "") -> str:
    return format_html('<span class="rp-badge {}">{}</span>', tone, text)


def titled(title: Any, beneath: Any) -> str:
    return format_html('<span class="rp-strong">{}</span><span class="rp-beneath">{}</span>', title, beneath)


class ReadOnly(ModelAdmin):
    """For a superuser too."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


class ListAdmin(ModelAdmin):
    """A list with a sentence or two above it that say what it is for."""

    intro: Any = ""
    list_before_template = "rules/editing/intro.html"
    show_full_result_count = False

    class Media:
        css: ClassVar = {"all": ["rules/editing.css"]}

    def render(self, request: HttpRequest, template: str, title: Any, **context: Any) -> TemplateResponse:
        request.current_app = self.admin_site.name
        # Given `opts`, unfold heads the page with a trail to the row in place of the title.
        opts = self.opts if context.get("original") else None
        shared = {"opts": opts, "title": title, "list_url": address(self.model, "changelist")}
        return TemplateResponse(request, template, self.admin_site.each_context(request) | shared | context)

    def named(self, rows: Sequence[Model]) -> Any:
        noun = self.opts.verbose_name if len(rows) == 1 else self.opts.verbose_name_plural
        return format_lazy("{} {}", noun, lazy(series, str)([f'"{row}"' for row in rows]))


class RowAdmin(ListAdmin):
    form: type[RowForm]
    form_template = "rules/editing/form.html"
    actions: Sequence[str] = ("delete_selected",)
    deleting: Any = ""

    @contextmanager
    def changing(self, request: HttpRequest) -> Iterator[Change]:
        with transaction.atomic():
            database.lock("admin", self.opts.label)
            yield (change := Change())
        messages.success(request, gettext("{what}.").format(what=change.what))

    @contextmanager
    def attempting(self, request: HttpRequest) -> Iterator[Change]:
        """`changing`, where there is no form to show a refusal in."""
        try:
            with self.changing(request) as change:
                yield change
        except Refusal as refusal:
            messages.error(request, gettext("Nothing was changed. {why}").format(why=in_words(refusal)))

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        row = self._row(request, object_id)
        writable = self.has_add_permission(request) if object_id is None else self.has_change_permission(request, row)
        if not writable and (request.method == "POST" or not object_id or not self.has_view_permission(request, row)):
            raise PermissionDenied
        if object_id and not row:
            return self._missing(request, object_id)
        if request.method != "POST":
            return self._form_page(request, self.make_form(request, row), row, writable)
        try:
            with self.changing(request) as change:
                # Read again under the lock, so that the check for a conflict cannot itself be overtaken.
                current = self._row(request, object_id)
                if object_id and not current:
                    raise _Unsaved
                form = self.make_form(request, current)
                form.check_for_conflict()
                if not form.is_valid():
                    raise _Unsaved
                self.write(request, form, change)
        except _Unsaved:
            if object_id and not current:
                return self._missing(request, object_id)
        except Refusal as refusal:
            form = self.make_form(request, self._row(request, object_id))
            form.refuse(refusal)
        else:
            return self.saved(request, form)
        return self._form_page(request, form, row, writable)

    def make_form(self, request: HttpRequest, row: Model | None) -> RowForm:
        data = request.POST if request.method == "POST" else None
        initial = None if row else self.get_changeform_initial_data(request)
        return self.form(data, instance=row, initial=initial, user=request.user)

    def write(self, request: HttpRequest, form: RowForm, change: Change) -> None:
        changes = [] if form.adding else form.changes()
        form.write()
        what = _("Added {subject}") if form.adding else _("Changed {subject}")
        change.what = format_lazy(what, subject=self.named([form.instance]))
        if changes:
            change.what = format_lazy("{} ({})", change.what, lazy(listed, str)(changes))
        change.reason, change.row = form.cleaned_data.get("note", ""), form.instance

    def saved(self, request: HttpRequest, form: Any) -> HttpResponse:
        if "_continue" in request.POST:
            return redirect(address(self.model, "change", form.instance.pk))
        return self.response_post_save_change(request, form.instance)

    def form_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        return {}

    def _row(self, request: HttpRequest, object_id: str | None) -> Any:
        return self.get_object(request, unquote(object_id)) if object_id and "\0" not in object_id else None

    def _missing(self, request: HttpRequest, object_id: str) -> HttpResponse:
        messages.error(
            request,
            gettext('There is no {kind} "{id}". It may be deleted.').format(
                kind=self.opts.verbose_name, id=unquote(object_id)
            ),
        )
        return redirect(address(self.model, "changelist"))

    def _form_page(self, request: HttpRequest, form: RowForm, row: Model | None, writable: bool) -> HttpResponse:
        deletable = row and self.has_delete_permission(request, row)
        return self.render(
            request,
            self.form_template,
            str(row) if row else gettext("Add {kind}").format(kind=self.opts.verbose_name),
            form=form,
            original=row,
            writable=writable,
            delete_url=address(self.model, "delete", row.pk) if row and deletable else "",
            model_options=model_options,
            **{"intro": self.intro} | self.form_context(request, row),
        )

    def obstacles(self, rows: Sequence[Any]) -> list[Link]:
        """What stands in the way of deleting these rows."""
        return []

    def cautions(self, rows: Sequence[Any]) -> list[str]:
        """What else deleting these rows would change."""
        return []

    def remove(self, rows: QuerySet) -> None:
        rows.delete()

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        row = self._row(request, object_id)
        if not self.has_delete_permission(request, row):
            raise PermissionDenied
        if not row:
            return self._missing(request, object_id)
        page = self.delete_selected(request, self.get_queryset(request).filter(pk=row.pk))
        return page or redirect(address(self.model, "changelist"))

    @action(description=_("Delete"), permissions=["delete"])
    def delete_selected(self, request: HttpRequest, queryset: QuerySet) -> HttpResponse | None:
        if not (rows := list(queryset)):
            return None
        if not request.POST.get("post"):
            obstacles = self.obstacles(rows)
            return self.render(
                request,
                "rules/editing/delete.html",
                gettext("Delete"),
                subject=self.named(rows),
                obstacles=obstacles[:SHOWN],
                more=max(len(obstacles) - SHOWN, 0),
                deleting=self.deleting,
                cautions=[] if obstacles else self.cautions(rows),
                seen=_fingerprint_of_all(rows),
                selected=request.POST.getlist(ACTION_CHECKBOX_NAME),
            )
        with self.attempting(request) as change:
            if (seen := request.POST.get("seen")) and seen != _fingerprint_of_all(queryset.all()):
                raise Conflict(
                    gettext("Someone else changed the {subject} after you chose Delete. Look again.").format(
                        subject=self.named(rows)
                    )
                )
            if obstacles := self.obstacles(rows):
                uses = series(each.text for each in obstacles)
                raise Conflict(gettext("Still in use: {uses}.").format(uses=uses))
            change.what = format_lazy(_("Deleted {subject}"), subject=self.named(rows))
            self.remove(queryset)
        return None
