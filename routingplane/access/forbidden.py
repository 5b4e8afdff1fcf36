"""The admin's 403 page, which says what role is needed."""

from typing import Any

from django.contrib.auth.backends import BaseBackend
from django.http import HttpRequest, HttpResponse
from django.utils.text import get_text_list
from django.utils.translation import gettext as _

from routingplane.access import roles
from routingplane.core.pages import render_page


class NotesRefusals(BaseBackend):
    """Django's PermissionDenied does not name the permission. This grants nothing, and notes each that is missing."""

    def has_perm(self, user_obj: Any, perm: str, obj: Any = None) -> bool:
        user_obj.refused_permissions = [*getattr(user_obj, "refused_permissions", ()), perm]
        return False


def page(request: HttpRequest, exception: Exception) -> HttpResponse:
    refused: list[str] = getattr(request.user, "refused_permissions", [])
    # To show a page, Django asks for the right to view and then for the right to change. The first is enough.
    enough = [each for each in refused if ".view_" in each and request.method == "GET"] or refused
    missing = enough[-1] if enough else None
    response = render_page(
        request,
        "access/forbidden.html",
        _("Not allowed"),
        missing=missing,
        needed=get_text_list([roles.label(role) for role in roles.granting(missing)]) if missing else "",
        held=[roles.label(group.name) for group in request.user.groups.order_by("name")],
    )
    response.status_code = 403
    return response.render()
