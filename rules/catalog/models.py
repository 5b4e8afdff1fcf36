"""Providers and their items. `in_service`, `secret` and health are operational: no policy version holds them."""

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from routingplane.core.fields import choices
from rules.engine.vocabulary import AUTO, CATEGORIES, EFFORTS, MAX_ID, TIER_NAMES, TIERS


class Provider(models.Model):
    id = models.CharField(_("id"), primary_key=True, max_length=MAX_ID)
    name = models.CharField(_("name"), max_length=MAX_ID, blank=True)
    base_url = models.CharField(_("base URL"), max_length=4096, blank=True)
    api_key_env = models.CharField(_("API key variable"), max_length=MAX_ID, blank=True)
    dialect = models.CharField(max_length=20, blank=True, choices=choices(["openai", "classic"]))
    protocol = models.JSONField(null=True, blank=True, help_text="One protocol or a list. Empty means chat.")
    auth = models.CharField(max_length=10, default="key", db_default="key")
    region = models.CharField(max_length=MAX_ID, blank=True, db_default="", default="")
    headers = models.JSONField(default=dict, db_default={}, blank=True)
    drop = models.JSONField(default=list, db_default=[], blank=True)
    cache = models.CharField(max_length=10, default="auto", db_default="auto")
    retries = models.PositiveSmallIntegerField(default=1, db_default=1)
    retired = models.BooleanField(default=False)
    in_service = models.BooleanField(_("in service"), default=True)
    secret = models.TextField(blank=True, editable=False, help_text="The provider's key, encrypted.")

    class Meta:
        verbose_name, verbose_name_plural = _("provider"), _("providers")
        ordering = ("id",)

    def __str__(self) -> str:
        return self.name or self.id


class Item(models.Model):
    id = models.CharField(_("id"), primary_key=True, max_length=MAX_ID)
    provider = models.ForeignKey(Provider, models.PROTECT, related_name="items", verbose_name=_("provider"))
    name = models.CharField(_("name"), max_length=MAX_ID, blank=True)
    model = models.CharField(_("model id"), max_length=MAX_ID, blank=True)
    category = models.CharField(_("category"), max_length=10, default="llm", choices=choices(CATEGORIES))
    tier = models.CharField(_("tier"), max_length=10, blank=True, choices=choices(TIERS))
    context_window = models.PositiveIntegerField(null=True, blank=True)
    max_output = models.PositiveIntegerField(null=True, blank=True)
    capabilities = models.JSONField(default=list, blank=True)
    tags = models.JSONField(default=list, blank=True)
    only_for = models.JSONField(null=True, blank=True)
    order = models.IntegerField(_("order"), default=0)
    enabled = models.BooleanField(_("enabled"), default=True)
    latency_ms = models.PositiveIntegerField(_("latency (ms)"), null=True, blank=True)
    price = models.JSONField(null=True, blank=True)
    credits = models.JSONField(null=True, blank=True)
    protocol = models.JSONField(null=True, blank=True, help_text="One protocol or a list. Empty means the provider's.")
    target = models.JSONField(null=True, blank=True, help_text="What a virtual model chooses from.")
    rpm = models.PositiveIntegerField(_("requests per minute"), null=True, blank=True)
    tpm = models.PositiveIntegerField(_("tokens per minute"), null=True, blank=True)
    max_parallel = models.PositiveIntegerField(_("calls at once"), null=True, blank=True)
    effort = models.CharField(max_length=10, blank=True, default="", db_default="", choices=choices(EFFORTS))
    retired = models.BooleanField(default=False)
    in_service = models.BooleanField(_("in service"), default=True)

    class Meta:
        verbose_name, verbose_name_plural = _("model"), _("models")
        ordering = (models.Case(models.When(id=AUTO, then=0), default=1), "order", "id")
        constraints = (models.CheckConstraint(condition=~Q(id__in=list(TIER_NAMES)), name="item_id_is_no_tier"),)

    def __str__(self) -> str:
        return self.name or self.id


class VirtualModel(Item):
    """An item of the provider `system`: a name for a choice among other items."""

    class Meta:
        proxy = True
        verbose_name, verbose_name_plural = _("virtual model"), _("virtual models")


class FailureRun(models.Model):
    """An item that has been failing. It is out of service until `cooling_until`."""

    cooling_until = models.DateTimeField(null=True)
    failures = models.PositiveIntegerField(default=0)
    cooldowns = models.PositiveIntegerField(default=0)
    caller = models.CharField(max_length=16, blank=True, help_text="A digest, while all the failures are one caller's.")
    reason = models.CharField(max_length=MAX_ID, blank=True)
    changed_at = models.DateTimeField(auto_now=True)

    class Meta:
        abstract = True


class Health(FailureRun):
    """Failures that count for every project."""

    item = models.OneToOneField(Item, models.CASCADE, primary_key=True, related_name="health")

    class Meta:
        verbose_name_plural = "health"


class ProjectHealth(FailureRun):
    """Failures that a key bound to one project has reported. They count for that project alone."""

    item = models.ForeignKey(Item, models.CASCADE, related_name="+")
    project = models.CharField(max_length=MAX_ID)

    class Meta:
        verbose_name_plural = "project health"
        constraints = (models.UniqueConstraint(fields=("item", "project"), name="one_health_for_item_and_project"),)
