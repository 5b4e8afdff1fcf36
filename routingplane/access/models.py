import re
from datetime import datetime

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from billing.models import Project
from rules.engine.vocabulary import MAX_ID

ROLE_NAMES = {"service": _("service"), "operator": _("operator"), "analyst": _("analyst")}
ROLES = tuple(ROLE_NAMES)
MAX_NAME = 200
_ACTIONS = {"created": _("created"), "changed": _("changed"), "rotated": _("rotated"), "revoked": _("revoked")}
_PUBLIC_ID = re.compile(r"key-([1-9][0-9]{0,17})")


def public_id(number: int) -> str:
    """A key's id in the API, the policy, budgets and the ledger, made from its primary key."""
    return f"key-{number}"


def number_of(key_id: str) -> int | None:
    """The primary key behind a public id, or None if the text is not such an id."""
    found = _PUBLIC_ID.fullmatch(key_id)
    return int(found[1]) if found else None


class ApiKey(models.Model):
    """Only the digest of a key's secret is kept. Secrets are long and random, so a slow hash would add nothing."""

    name = models.CharField(_("name"), max_length=MAX_NAME)
    role = models.CharField(_("role"), max_length=10, default="service", choices=ROLE_NAMES)
    project = models.ForeignKey(Project, models.PROTECT, null=True, blank=True)
    user_id = models.CharField("user", max_length=MAX_ID, null=True, blank=True)
    allowed_models = models.JSONField(null=True, blank=True)
    metadata = models.JSONField(null=True, blank=True)
    prefix = models.CharField(max_length=12, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    rate_limit = models.PositiveIntegerField("requests a minute", null=True, blank=True)
    token_limit = models.PositiveIntegerField("tokens a minute", null=True, blank=True)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)
    created_by = models.CharField(max_length=MAX_ID, blank=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name = _("API key")
        verbose_name_plural = _("API keys")
        constraints = (
            models.CheckConstraint(
                condition=~Q(role="operator") | Q(project=None),
                name="an_operator_key_is_unbound",
                violation_error_message=_("An operator key cannot be bound to a project."),
            ),
        )
        indexes = (models.Index(fields=["name"], name="access_apikey_name"),)

    def __str__(self) -> str:
        return f"{self.name} ({self.prefix}…)"

    @property
    def public_id(self) -> str:
        return public_id(self.pk)

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timezone.now() else "active"

    @staticmethod
    def with_status(status: str) -> Q:
        if status == "revoked":
            return Q(revoked_at__isnull=False)
        expired = Q(expires_at__lte=timezone.now())
        return Q(revoked_at=None) & (expired if status == "expired" else ~expired)

    @property
    def last_used_at(self) -> datetime | None:
        return self.last_use.at if hasattr(self, "last_use") else None


class OldSecret(models.Model):
    """A secret that a rotation replaced. It works until its grace period ends."""

    key = models.ForeignKey(ApiKey, models.CASCADE, related_name="old_secrets")
    digest = models.CharField(max_length=64, unique=True)
    valid_until = models.DateTimeField()

    class Meta:
        default_permissions = ()


class KeyUse(models.Model):
    """When a key was last used. It has its own table, so that noting a use never locks or changes the key."""

    key = models.OneToOneField(ApiKey, models.CASCADE, primary_key=True, related_name="last_use")
    at = models.DateTimeField()

    class Meta:
        default_permissions = ()


class KeyEvent(models.Model):
    """One line of a key's history. The author is plain text, so the line stays when that person is deleted."""

    key = models.ForeignKey(ApiKey, models.CASCADE, related_name="events")
    action = models.CharField(max_length=10, choices=_ACTIONS)
    detail = models.TextField(blank=True)
    # The name that the key had until this event.
    key_name = models.CharField(max_length=MAX_NAME)
    author = models.CharField(max_length=MAX_ID, blank=True)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()


class SignOnIdentity(models.Model):
    """Ties an admin user to the account that an OpenID provider knows them by."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="sign_on")
    issuer = models.CharField(max_length=500)
    subject = models.CharField(max_length=255)

    class Meta:
        default_permissions = ()
        constraints = (models.UniqueConstraint(fields=["issuer", "subject"], name="one_user_for_each_subject"),)
