"""Users, roles and lock-outs. Whoever can edit any of them can give themselves any right, so only a superuser may."""

from typing import Any

from axes.models import AccessAttempt
from django import forms
from django.contrib import admin
from django.contrib.auth import admin as stock
from django.contrib.auth.models import Group, User
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from unfold.forms import AdminPasswordChangeForm, UserChangeForm, UserCreationForm
from unfold.widgets import UnfoldAdminCheckboxSelectMultipleWidget

from routingplane.access.admin.permissions import Permissions
from routingplane.access.roles import DESCRIPTIONS, ROLES, SUPERUSER_ONLY, label
from rules.admin.base import ListAdmin, badge

admin.site.unregister([User, Group])
# These pages go by the names that the sidebar gives them, not by those of the libraries.
Group._meta.verbose_name, Group._meta.verbose_name_plural = _("role"), _("roles")
User._meta.verbose_name, User._meta.verbose_name_plural = _("admin user"), _("admin users")
User._meta.get_field("groups").verbose_name = _("roles")
AccessAttempt._meta.verbose_name = _("failed sign-in")
AccessAttempt._meta.verbose_name_plural = _("failed sign-ins")
# Single sign-on sets these again at each sign-in.
_FROM_PROVIDER = ("first_name", "last_name", "email", "is_staff", "is_superuser", "groups")


def _is_superuser(request: HttpRequest) -> bool:
    return request.user.has_perm(SUPERUSER_ONLY)


def _uses_sign_on(user: User | None) -> bool:
    return hasattr(user, "sign_on")


class _ForSuperusers(ListAdmin):
    show_full_result_count = True

    def has_add_permission(self, request: HttpRequest) -> bool:
        return _is_superuser(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return _is_superuser(request)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return _is_superuser(request)


class _Roles(forms.ModelMultipleChoiceField):
    def label_from_instance(self, group: Any) -> str:
        if group.name not in DESCRIPTIONS:
            return group.name
        return _("%(role)s: %(rights)s") % {"role": label(group.name), "rights": DESCRIPTIONS[group.name]}


@admin.register(User)
class UserAdmin(stock.UserAdmin, _ForSuperusers):
    form, add_form, change_password_form = UserChangeForm, UserCreationForm, AdminPasswordChangeForm
    intro = _(
        "The people who sign in here. Only a superuser can add them or change their roles. "
        "Those who use single sign-on get their roles from their groups, each time that they sign in."
    )
    list_display = ("username", "email", "roles", "signs_in_with", "is_active", "last_login")
    list_filter = ("groups", "is_superuser", "is_active")
    filter_horizontal = ()
    readonly_fields = ("last_login", "date_joined")
    add_fieldsets = ((None, {"fields": ("username", "password1", "password2", "groups")}),)

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).select_related("sign_on").prefetch_related("groups")

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        if not obj:
            return self.add_fieldsets
        password = ("password",) if _is_superuser(request) and not _uses_sign_on(obj) else ()
        return (
            (None, {"fields": ("username", *password, "first_name", "last_name", "email")}),
            (_("Rights"), {"fields": ("is_active", "is_staff", "is_superuser", "groups", "last_login", "date_joined")}),
        )

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        """The last superuser must not be able to lock everyone out."""
        own = ("is_active", "is_staff", "is_superuser") if obj == request.user else ()
        from_provider = _FROM_PROVIDER if _uses_sign_on(obj) else ()
        return (*self.readonly_fields, *own, *from_provider)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return obj != request.user and super().has_delete_permission(request, obj)

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        widget = UnfoldAdminCheckboxSelectMultipleWidget
        return _Roles(Group.objects.order_by("name"), label=_("Roles"), widget=widget, required=False)

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        if db_field.name == "groups":
            return self.formfield_for_manytomany(db_field, request)
        return super().formfield_for_dbfield(db_field, request, **options)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        # An account has no use here but to sign in.
        obj.is_staff = obj.is_staff or not change
        super().save_model(request, obj, form, change)

    @admin.display(description=_("Roles"))
    def roles(self, user: User) -> str:
        if user.is_superuser:
            return badge(gettext("superuser"), "warn")
        return ", ".join(label(each.name) for each in user.groups.all())

    @admin.display(description=_("Signs in with"))
    def signs_in_with(self, user: User) -> str:
        return gettext("single sign-on") if _uses_sign_on(user) else gettext("a password")


@admin.register(Group)
class GroupAdmin(stock.GroupAdmin, _ForSuperusers):
    intro = _("Roles are groups of permissions. The four that are built in regain any of theirs at the next upgrade.")
    list_display = ("role", "may")
    fields = ("name", "permissions")
    filter_horizontal = ()
    compressed_fields = False

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **options: Any) -> Any:
        if db_field.name == "permissions":
            return Permissions(UnfoldAdminCheckboxSelectMultipleWidget)
        return super().formfield_for_dbfield(db_field, request, **options)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ("name",) if obj and obj.name in ROLES else ()

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return not (obj and obj.name in ROLES) and super().has_delete_permission(request, obj)

    @admin.display(description=_("Name"), ordering="name")
    def role(self, group: Group) -> str:
        return label(group.name)

    @admin.display(description=_("Its members"))
    def may(self, group: Group) -> str:
        return str(DESCRIPTIONS.get(group.name, ""))


@admin.register(AccessAttempt)
class FailedSignInAdmin(_ForSuperusers):
    intro = _(
        "Five wrong passwords lock a name out from that address for 15 minutes. Delete its row to let it in sooner."
    )
    list_display = ("username", "ip_address", "failures_since_start", "attempt_time")
    list_display_links = None
    fields = list_display
    search_fields = ("username", "ip_address")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
