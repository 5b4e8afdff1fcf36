from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from routingplane.audit.record import STATUSES
from routingplane.core.fields import choices
from rules.engine.vocabulary import MAX_ID, SCENES

# How the random stand-in for an erased user begins.
ERASED = "erased-"


def _by_time(column: str, *, sparse: bool = False) -> models.Index:
    """Serves a filtered list in its order, however rare or old the value. A `sparse` one leaves out the blanks."""
    condition = ~Q(**{column: ""}) if sparse else None
    return models.Index(fields=[column, "period_at"], name=f"result_by_{column}", condition=condition)


class Result(models.Model):
    """One decision. The columns are for filtering and sums; `record` is the whole of it, as JSON.

    Ids sort by `created_at`. Lists and sums go by `period_at`, as the ledger does.
    """

    id = models.CharField(primary_key=True, max_length=40)
    created_at = models.DateTimeField()
    period_at = models.DateTimeField(help_text="When it was decided or, after a pause, resumed.")
    revision = models.PositiveIntegerField(default=0)
    status = models.CharField(max_length=10, choices=choices(STATUSES))
    code = models.CharField(max_length=40, blank=True)
    budget = models.CharField(max_length=MAX_ID, blank=True, help_text="The one that had no room for it.")
    project = models.CharField(max_length=MAX_ID)
    user_id = models.CharField(max_length=MAX_ID, blank=True)
    scene = models.CharField(max_length=20, choices=choices(SCENES))
    agent = models.CharField(max_length=MAX_ID, blank=True)
    strategy = models.CharField(max_length=40, blank=True)
    rule = models.CharField(max_length=MAX_ID, blank=True)
    outside = models.TextField(blank=True, help_text="JSON: the percent rules whose share its user was outside.")
    requested = models.CharField(max_length=MAX_ID, blank=True)
    chosen = models.CharField(max_length=MAX_ID, blank=True)
    item = models.CharField(_("model"), max_length=MAX_ID, blank=True, help_text="The one that served, else as chosen.")
    tier = models.CharField(max_length=10, blank=True)
    routed = models.BooleanField(default=False)
    in_trial = models.BooleanField(default=False)
    trial_number = models.BigIntegerField(null=True)
    policy_version = models.PositiveIntegerField()
    action_result_id = models.CharField(max_length=MAX_ID, blank=True)
    action_result_version = models.PositiveIntegerField(default=0)
    parent = models.CharField(max_length=40, blank=True, help_text="The decision that this one escalates.")
    estimate = models.BigIntegerField(null=True)
    cost = models.BigIntegerField(null=True)
    credits = models.BigIntegerField(null=True)
    input_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    cache_read_tokens = models.BigIntegerField(null=True)
    cache_write_tokens = models.BigIntegerField(null=True)
    cache_write_1h_tokens = models.BigIntegerField(null=True)
    failed_attempts = models.PositiveSmallIntegerField(default=0)
    outcome = models.CharField(max_length=20, blank=True)
    latency_ms = models.PositiveIntegerField(null=True)
    key_id = models.CharField(max_length=MAX_ID, blank=True, db_default="")
    protocol = models.CharField(max_length=20, blank=True, db_default="", help_text="The caller's, at the gateway.")
    warmth = models.CharField(max_length=10, blank=True, db_default="", help_text="Of its session. See `warmth.py`.")
    estimated = models.BooleanField(db_default=False, help_text="Its cost is from an estimate of its tokens.")
    unpriced = models.BooleanField(db_default=False, help_text="The model that served has no price.")
    # On a call that the judge made: the decision that it is about.
    judging = models.CharField(max_length=40, blank=True, db_default="")
    rollout = models.CharField(max_length=40, blank=True, db_default="")
    arm = models.CharField(max_length=10, blank=True, db_default="")
    record = models.TextField()
    # These are not in the record, and a new revision leaves them alone.
    score = models.FloatField(null=True)
    # `score` is a person's feedback. This one was given by the model `judged_by`.
    judge_score = models.FloatField(null=True)
    judged_by = models.CharField(max_length=MAX_ID, blank=True, db_default="")
    escalated_to = models.CharField(max_length=40, blank=True, db_default="")
    cost_correction = models.BigIntegerField(null=True, help_text="The part of the cost that repricing added.")
    credits_correction = models.BigIntegerField(null=True)

    class Meta:
        verbose_name, verbose_name_plural = _("decision"), _("decisions")
        constraints = (
            models.UniqueConstraint(
                fields=["action_result_id", "project", "action_result_version"],
                condition=~Q(action_result_id="") & ~Q(status="rejected"),
                name="one_decision_an_action",
            ),
        )
        indexes = (
            models.Index(fields=["period_at"], name="result_by_time"),
            *(_by_time(column) for column in ("project", "scene", "strategy", "item", "status", "policy_version")),
            *(_by_time(column, sparse=True) for column in ("user_id", "agent", "rule", "code", "key_id", "rollout")),
            models.Index(fields=["project", "period_at"], name="result_judged", condition=Q(judge_score__isnull=False)),
            # The constraint's index finds every other action.
            models.Index(
                fields=["action_result_id"],
                name="result_by_rejected_action",
                condition=~Q(action_result_id="") & Q(status="rejected"),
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
        verbose_name, verbose_name_plural = _("refused record"), _("refused records")

    def __str__(self) -> str:
        return self.id


class Change(models.Model):
    """What one write to the results adds to the rollups. Writers only append here, so they never wait on each other."""

    created_at = models.DateTimeField()
    cells = models.TextField()

    class Meta:
        default_permissions = ()


class Rollup(models.Model):
    """Sums over a day or an hour of UTC, and kept for good. Each `view` counts a decision at most once.

    The columns by which a view does not group are blank. A blank `project` is the sum of all projects.
    """

    id = models.UUIDField(primary_key=True, help_text="A digest of the columns that it is grouped by.")
    view = models.CharField(max_length=20)
    starts = models.DateTimeField()
    project = models.CharField(max_length=MAX_ID, blank=True)
    scene = models.CharField(max_length=20, blank=True)
    status = models.CharField(max_length=10, blank=True)
    code = models.CharField(max_length=40, blank=True)
    budget = models.CharField(max_length=MAX_ID, blank=True)
    agent = models.CharField(max_length=MAX_ID, blank=True)
    strategy = models.CharField(max_length=40, blank=True)
    rule = models.CharField(max_length=MAX_ID, blank=True)
    chosen = models.CharField(max_length=MAX_ID, blank=True)
    item = models.CharField(max_length=MAX_ID, blank=True)
    tier = models.CharField(max_length=10, blank=True)
    routed = models.BooleanField()
    escalation = models.BooleanField()
    size = models.PositiveSmallIntegerField()

    requests = models.BigIntegerField()
    ran = models.BigIntegerField()
    resumed = models.BigIntegerField()
    trial_requests = models.BigIntegerField()
    trial_starts = models.BigIntegerField()
    escalated = models.BigIntegerField()
    cost = models.BigIntegerField()
    credits = models.BigIntegerField()
    settled = models.BigIntegerField()
    failed = models.BigIntegerField()
    priced = models.BigIntegerField()
    priced_cost = models.BigIntegerField()
    input_tokens = models.BigIntegerField()
    output_tokens = models.BigIntegerField()
    cache_read_tokens = models.BigIntegerField()
    cache_write_tokens = models.BigIntegerField()
    cache_write_1h_tokens = models.BigIntegerField()
    timed = models.BigIntegerField()
    latency_ms = models.BigIntegerField()
    scored = models.BigIntegerField()
    score = models.FloatField()
    cost_squares = models.FloatField()
    latency_squares = models.FloatField()
    score_squares = models.FloatField()

    class Meta:
        default_permissions = ()
        indexes = (models.Index(fields=["view", "project", "starts"], name="rollup_by_view"),)
