from typing import Any

from django.db import models
from django.db.models import Q

from rules.engine.vocabulary import MAX_ID


class TotalField(models.BigIntegerField):
    """On PostgreSQL it has no upper limit, so that one project's absurd usage cannot stop the rollup for all."""

    def db_type(self, connection: Any) -> str | None:
        return "numeric" if connection.vendor == "postgresql" else super().db_type(connection)


class Sum(models.Model):
    """The ledger's spend over one month, day or hour of UTC. Each `view` counts an entry at most once.

    The columns by which a view does not group are blank. `measures.Totals` explains the amounts.
    """

    id = models.UUIDField(primary_key=True, help_text="A digest of the columns that it is grouped by.")
    view = models.TextField()
    period = models.CharField(max_length=5)
    starts = models.DateTimeField()
    project = models.CharField(max_length=MAX_ID, blank=True)
    user_id = models.CharField(max_length=MAX_ID, blank=True)
    key_id = models.CharField(max_length=MAX_ID, blank=True)
    item = models.CharField(max_length=MAX_ID, blank=True)
    requested = models.CharField(max_length=MAX_ID, blank=True)
    value = models.TextField(blank=True, help_text="In the view `metadata.NAME`, the value under that name.")

    calls = TotalField()
    unpriced_calls = TotalField()
    estimated_calls = TotalField()
    input_tokens = TotalField()
    output_tokens = TotalField()
    cache_read_tokens = TotalField()
    cost = TotalField()
    expired_cost = TotalField()
    cost_corrections = TotalField()
    credits = TotalField()
    credit_corrections = TotalField()
    worth = TotalField()
    unpriced_worth = TotalField()
    cache_saved = TotalField()
    switches = TotalField()
    switch_lost = TotalField()

    class Meta:
        default_permissions = ()
        indexes = (
            models.Index(fields=["view", "period", "starts"], name="sum_by_time"),
            models.Index(fields=["project", "view", "period", "starts"], name="sum_by_project"),
            models.Index(fields=["key_id", "view", "period", "starts"], name="sum_by_key", condition=~Q(key_id="")),
        )


class Progress(models.Model):
    """One row. The sums hold every ledger entry up to and including `last_entry`, and no later one."""

    last_entry = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()

    @classmethod
    def reached(cls) -> int:
        return cls.objects.values_list("last_entry", flat=True).first() or 0
