"""The admin's roles, as groups. Each may view everything of the product's; the patterns say what else."""

from fnmatch import fnmatch

from django.contrib.auth.models import Group, Permission, User
from django.utils.translation import gettext_lazy as _

APPS = ("rules", "catalog", "learning", "trials", "billing", "alerts", "audit", "access", "workbench", "auth")
ROLES: dict[str, tuple[str, ...]] = {
    "operator": ("rules.*", "catalog.*", "learning.*", "trials.*", "billing.*", "alerts.*", "access.*", "workbench.*"),
    "approver": ("rules.approve_draft",),
    "finance": ("billing.*_budget", "billing.change_ticket", "billing.reprice_entry", "billing.add_grant"),
    "analyst": (),
}
DESCRIPTIONS = {
    "operator": _("change routing, models, projects, budgets and keys"),
    "approver": _("approve another person's draft"),
    "finance": _("change caps, grant credits, deal with paused work and reprice"),
    "analyst": _("look at everything and change nothing"),
}
# A role's name is also an id, in settings and in the API.
_LABELS = {"operator": _("operator"), "approver": _("approver"), "finance": _("finance"), "analyst": _("analyst")}
# No such permission is stored, so it cannot be granted. Only a superuser has it.
SUPERUSER_ONLY = "access.manage_people"
# Who may approve is a choice of its own, not part of being an operator.
_RESERVED = {"rules.approve_draft": "approver"}


def create_groups() -> None:
    """Permissions that an administrator has added to a group stay."""
    permissions = Permission.objects.filter(content_type__app_label__in=APPS).select_related("content_type")
    named = {f"{each.content_type.app_label}.{each.codename}": each for each in permissions}
    for role, patterns in ROLES.items():
        granted = [
            permission
            for name, permission in named.items()
            if _RESERVED.get(name, role) == role and any(fnmatch(name, each) for each in ("*.view_*", *patterns))
        ]
        Group.objects.get_or_create(name=role)[0].permissions.add(*granted)


def label(role: str) -> str:
    """What the admin calls a role."""
    return str(_LABELS.get(role, role))


def holds(user: User, role: str) -> bool:
    """Whether the user has every right of the role, by whatever means."""
    rights = Permission.objects.filter(group__name=role).values_list("content_type__app_label", "codename")
    return user.has_perms([f"{app}.{codename}" for app, codename in rights])


def granting(permission: str) -> list[str]:
    """The names of the roles that have this permission."""
    app, codename = permission.split(".")
    roles = Group.objects.filter(permissions__content_type__app_label=app, permissions__codename=codename)
    return list(roles.order_by("name").values_list("name", flat=True))
