from functools import cached_property

import msgspec
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from rules.engine.parts.rollout import Plan
from rules.engine.vocabulary import MAX_ID


class Trial(models.Model):
    """How many Auto requests a user has made. It outlives the results that it counted."""

    user_id = models.CharField(_("user id"), primary_key=True, max_length=MAX_ID)
    used = models.PositiveBigIntegerField(_("Auto requests"), default=0, db_index=True)
    reset_at = models.DateTimeField(_("reset at"), null=True, blank=True)

    class Meta:
        verbose_name, verbose_name_plural = _("trial"), _("trials")
        indexes = (models.Index(fields=["reset_at"], name="trial_reset", condition=Q(reset_at__isnull=False)),)

    def __str__(self) -> str:
        return self.user_id


class Rollout(models.Model):
    """Where a rollout stands, and what it has measured. The engine reads its entry in the policy version instead."""

    class Status(models.TextChoices):
        PENDING = "pending", _("Waiting for review")
        RUNNING = "running", _("Running")
        PROMOTED = "promoted", _("Promoted")
        ROLLED_BACK = "rolled_back", _("Rolled back")
        STOPPED = "stopped", _("Stopped")

    # Ids sort by time.
    id = models.CharField(primary_key=True, max_length=40)
    # One of these two is blank.
    rule = models.CharField(max_length=MAX_ID, blank=True)
    virtual_model = models.CharField(max_length=MAX_ID, blank=True)
    terms = models.JSONField()
    # The target that it would replace. None for a shadow rule, which serves nobody.
    control = models.JSONField(null=True)
    status = models.CharField(max_length=12, choices=Status, default=Status.PENDING, db_index=True)
    # The share that the new target serves now.
    percent = models.FloatField(default=0)
    author = models.CharField(max_length=MAX_ID)
    created_at = models.DateTimeField()
    step_started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    # See `Event` in rollouts/wording.py, and `Evidence` and `Point` in rollouts/statistics.py.
    events = models.JSONField(default=list)
    evidence = models.JSONField(default=dict)
    points = models.JSONField(default=list)

    class Meta:
        verbose_name, verbose_name_plural = _("rollout"), _("rollouts")
        default_permissions = ("add", "change", "view")
        constraints = (
            models.UniqueConstraint(
                fields=["rule", "virtual_model"], condition=Q(ended_at__isnull=True), name="one_rollout_at_a_time"
            ),
        )

    def __str__(self) -> str:
        return self.id

    @property
    def subject(self) -> str:
        return self.rule or self.virtual_model

    @cached_property
    def plan(self) -> Plan:
        return msgspec.convert(self.terms, Plan)

    @property
    def next_percent(self) -> float | None:
        """None at the last step."""
        return next((each for each in self.plan.steps if each > self.percent), None)


class ObservationBatch(models.Model):
    """What one write to the audit table tells a rollout. Writers only append here, so they never wait on each other."""

    rollout = models.CharField(max_length=40, db_index=True)
    observations = models.TextField()

    class Meta:
        default_permissions = ()


class Witness(models.Model):
    """One user's counts and totals in a rollout. Its id is a digest of the rollout and the user."""

    id = models.CharField(primary_key=True, max_length=32)
    rollout = models.CharField(max_length=40, db_index=True)
    totals = models.TextField()

    class Meta:
        default_permissions = ()
