from django.db import models
from django.db.models import Q

from routingplane.audit.record import STATUSES
from rules.engine.vocabulary import MAX_ID, SCENES
from rules.runtime.fields import choices


class Result(models.Model):
    """One decision. The columns are for filtering and sums; `record` is the whole of it, as JSON.

    Ids sort by time, so the primary key serves every range of dates.
    """

    id = models.CharField(primary_key=True, max_length=40)
    created_at = models.DateTimeField()
    revision = models.PositiveIntegerField(default=0)
    status = models.CharField(max_length=10, choices=choices(STATUSES))
    code = models.CharField(max_length=40, blank=True)
    project = models.CharField(max_length=MAX_ID)
    user_id = models.CharField(max_length=MAX_ID, blank=True)
    scene = models.CharField(max_length=20, choices=choices(SCENES))
    agent = models.CharField(max_length=MAX_ID, blank=True)
    strategy = models.CharField(max_length=40, blank=True)
    rule = models.CharField(max_length=MAX_ID, blank=True)
    requested = models.CharField(max_length=MAX_ID, blank=True)
    item = models.CharField("model", max_length=MAX_ID, blank=True, help_text="The one that served, else as chosen.")
    tier = models.CharField(max_length=10, blank=True)
    routed = models.BooleanField(default=False)
    in_trial = models.BooleanField(default=False)
    policy_version = models.PositiveIntegerField()
    action_result_id = models.CharField(max_length=MAX_ID, blank=True)
    action_result_version = models.PositiveIntegerField(default=0)
    parent = models.CharField(max_length=40, blank=True, help_text="The decision that this one escalates.")
    estimate = models.BigIntegerField(null=True)
    cost = models.BigIntegerField(null=True)
    credits = models.BigIntegerField(null=True)
    input_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    outcome = models.CharField(max_length=20, blank=True)
    latency_ms = models.PositiveIntegerField(null=True)
    record = models.TextField()
    # These are not in the record, and a new revision leaves them alone.
    score = models.FloatField(null=True)
    escalated_to = models.CharField(max_length=40, blank=True, db_default="")

    class Meta:
        verbose_name = "decision"
        constraints = (
            models.UniqueConstraint(
                fields=["action_result_id", "project", "action_result_version"],
                condition=~Q(action_result_id="") & ~Q(status="rejected"),
                name="one_decision_an_action",
            ),
        )

    def __str__(self) -> str:
        return self.id


class Refused(models.Model):
    """A record that the results table would not take. It is kept here so that it blocks no other."""

    id = models.CharField(primary_key=True, max_length=80)
    record = models.BinaryField()
    reason = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name = "refused record"
