"""The policy's editable draft, its published versions, and users' preferences."""

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from routingplane.core.fields import choices
from rules.catalog.models import Item
from rules.engine.vocabulary import EFFORTS, MAX_ID, ROUTED_SCENES, SCENES, SUMMARIES, TIERS


class Rule(models.Model):
    """`condition` and `target` are as in the policy document, with every model by item id."""

    id = models.CharField(_("id"), primary_key=True, max_length=MAX_ID)
    name = models.CharField(_("name"), max_length=MAX_ID, blank=True)
    scene = models.CharField(_("scene"), max_length=20, blank=True, choices=choices(ROUTED_SCENES))
    serves = models.JSONField(_("serves"), null=True, blank=True, help_text=_("Virtual models. Empty means Auto."))
    priority = models.IntegerField(_("priority"), default=0)
    enabled = models.BooleanField(_("enabled"), default=True)
    shadow = models.BooleanField(_("shadow"), default=False)
    condition = models.JSONField(_("condition"), null=True, blank=True)
    target = models.JSONField(_("target"))

    class Meta:
        verbose_name, verbose_name_plural = _("rule"), _("rules")
        ordering = ("-priority", "id")

    def __str__(self) -> str:
        return self.name or self.id


class TierModel(models.Model):
    tier = models.CharField(_("tier"), primary_key=True, max_length=10, choices=choices(TIERS))
    item = models.ForeignKey(Item, models.PROTECT, verbose_name=_("model"), related_name="+")

    class Meta:
        verbose_name, verbose_name_plural = _("tier"), _("tiers")

    def __str__(self) -> str:
        return self.tier


class SceneDefault(models.Model):
    scene = models.CharField(_("scene"), primary_key=True, max_length=20, choices=choices(SCENES))
    item = models.ForeignKey(Item, models.PROTECT, verbose_name=_("model"), related_name="+")

    class Meta:
        verbose_name, verbose_name_plural = _("scene default"), _("scene defaults")

    def __str__(self) -> str:
        return self.scene


class Agent(models.Model):
    name = models.CharField(_("name"), primary_key=True, max_length=MAX_ID)
    tier = models.CharField(_("tier"), max_length=10, default="default", choices=choices(TIERS))
    effort = models.CharField(_("effort"), max_length=10, blank=True, choices=choices(EFFORTS))
    summary = models.CharField(_("summary"), max_length=10, blank=True, choices=choices(SUMMARIES))

    class Meta:
        verbose_name, verbose_name_plural = _("agent"), _("agents")

    def __str__(self) -> str:
        return self.name


class Task(models.Model):
    name = models.CharField(_("name"), primary_key=True, max_length=MAX_ID)
    tier = models.CharField(_("tier"), max_length=10, choices=choices(TIERS))

    class Meta:
        verbose_name, verbose_name_plural = _("task"), _("tasks")

    def __str__(self) -> str:
        return self.name


class Settings(models.Model):
    """The one row with the policy's `fallbacks`, `trial` and `billing` sections."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1, editable=False)
    fallbacks = models.JSONField(default=dict, blank=True)
    trial = models.JSONField(default=dict, blank=True)
    billing = models.JSONField(default=dict, blank=True)

    class Meta:
        verbose_name = verbose_name_plural = _("fallbacks and settings")
        constraints = (models.CheckConstraint(condition=Q(id=1), name="settings_has_one_row"),)

    def __str__(self) -> str:
        return gettext("Fallbacks and settings")


class RolloutPlan(models.Model):
    """An entry of the policy's `rollouts` section. It is kept while the rollout runs or waits for review."""

    id = models.CharField(primary_key=True, max_length=MAX_ID)
    plan = models.JSONField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.id


class Review(models.Model):
    """The one row that says how changes go live, and where the draft stands. No policy document can change it."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1, editable=False)
    enabled = models.BooleanField(default=False)
    second_person = models.BooleanField(default=False)
    editors = models.JSONField(default=list)
    editor_ids = models.JSONField(null=True, blank=True, help_text="The editors' accounts, which outlast a new name.")
    notes = models.JSONField(null=True, blank=True, help_text="What editors and the approver wrote about the draft.")
    environment = models.JSONField(null=True, blank=True, help_text="Variables that wait in the draft.")
    approved_by = models.CharField(max_length=MAX_ID, blank=True)
    approved_digest = models.CharField(max_length=64, blank=True)

    class Meta:
        permissions = (("publish_draft", "Can publish and discard the draft"), ("approve_draft", "Can approve it"))
        constraints = (models.CheckConstraint(condition=Q(id=1), name="review_has_one_row"),)

    def __str__(self) -> str:
        return "Review mode"


class Version(models.Model):
    """A published policy. It never changes, and holds all that the engine reads."""

    number = models.PositiveIntegerField(primary_key=True)
    document = models.TextField()
    environment = models.JSONField(default=dict)
    digest = models.CharField(max_length=64)
    author = models.CharField(max_length=MAX_ID)
    approved_by = models.CharField(max_length=MAX_ID, blank=True)
    published_by = models.CharField(max_length=MAX_ID, blank=True, help_text="Who published it, if it was a draft.")
    note = models.TextField(blank=True)
    summary = models.TextField(blank=True, help_text="What changed, in a line, so that a list need compare nothing.")
    created_at = models.DateTimeField(db_index=True)

    class Meta:
        verbose_name, verbose_name_plural = _("policy version"), _("policy versions")
        ordering = ("-number",)

    def __str__(self) -> str:
        return f"Version {self.number}"


class Preference(models.Model):
    user_id = models.CharField(_("user id"), primary_key=True, max_length=MAX_ID)
    defaults = models.JSONField(_("defaults"), default=dict, blank=True)
    override = models.JSONField(_("override"), default=dict, blank=True)
    override_enabled = models.BooleanField(_("override enabled"), default=False)
    tiers = models.JSONField(_("tiers"), default=dict, blank=True)

    class Meta:
        verbose_name, verbose_name_plural = _("user preference"), _("user preferences")

    def __str__(self) -> str:
        return self.user_id
