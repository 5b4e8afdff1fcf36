from django.db import models

from rules.engine.vocabulary import MAX_ID


class Trial(models.Model):
    """How many Auto requests a user has made. It outlives the results that it counted."""

    user_id = models.CharField(primary_key=True, max_length=MAX_ID)
    used = models.PositiveBigIntegerField("Auto requests", default=0, db_index=True)
    reset_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        indexes = (models.Index(fields=["reset_at"], name="trial_reset", condition=models.Q(reset_at__isnull=False)),)

    def __str__(self) -> str:
        return self.user_id
