"""The permissions of a role, in the reader's language. Django stores their names in English."""

from typing import Any

from django import forms
from django.contrib.auth.models import Permission
from django.utils.translation import gettext_lazy as _

from routingplane.access import roles

_ACTIONS = {
    "view": _("%(kind)s: view"),
    "add": _("%(kind)s: add"),
    "change": _("%(kind)s: change"),
    "delete": _("%(kind)s: delete"),
}
_OTHERS = {
    "approve_draft": _("draft: approve"),
    "publish_draft": _("draft: publish and discard"),
    "reprice_entry": _("ledger entry: reprice"),
}
# Tables that have no page under their own name.
_KINDS = {
    "grant": _("grant of credits"),
    "health": _("health of a model"),
    "projecthealth": _("health of a model for one project"),
    "replay": _("replay"),
    "review": _("review mode"),
    "router": _("trained router"),
}


class Permissions(forms.ModelMultipleChoiceField):
    def __init__(self, widget: Any) -> None:
        ours = Permission.objects.filter(content_type__app_label__in=roles.APPS).select_related("content_type")
        super().__init__(ours, label=_("Rights"), widget=widget, required=False)

    def label_from_instance(self, permission: Any) -> str:
        if wording := _ACTIONS.get(permission.codename.partition("_")[0]):
            table = permission.content_type
            return wording % {"kind": _KINDS.get(table.model, table.name)}
        return str(_OTHERS.get(permission.codename, permission.name))
