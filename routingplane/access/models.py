from django.db import models
from django.db.models import Q

from billing.models import Project
from routingplane.core.fields import choices
from rules.engine.vocabulary import MAX_ID

ROLES = ("service", "operator", "analyst")


class ApiKey(models.Model):
    """Only a key's digest is kept. Keys are long and random, so a slow hash would add nothing."""

    name = models.CharField(max_length=200)
    role = models.CharField(max_length=10, default="service", choices=choices(ROLES))
    project = models.ForeignKey(Project, models.PROTECT, null=True, blank=True)
    prefix = models.CharField(max_length=12, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    rate_limit = models.PositiveIntegerField("requests a minute", null=True, blank=True)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)
    created_by = models.CharField(max_length=MAX_ID, blank=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name = "API key"
        constraints = (
            models.CheckConstraint(
                condition=~Q(role="operator") | Q(project=None),
                name="an_operator_key_is_unbound",
                violation_error_message="An operator key cannot be bound to a project.",
            ),
        )

    def __str__(self) -> str:
        return f"{self.name} ({self.prefix}…)"
