from django.db import models
from django.utils import timezone

from rules.engine.vocabulary import MAX_ID


class Replay(models.Model):
    """One run of a candidate policy over recent traffic. `impact` is its result, as JSON, once it has one."""

    title = models.CharField(max_length=300)
    author = models.CharField(max_length=MAX_ID)
    created_at = models.DateTimeField(default=timezone.now)
    touched_at = models.DateTimeField(default=timezone.now)
    document = models.TextField()
    digest = models.CharField(max_length=64)
    baseline = models.PositiveIntegerField()
    days = models.PositiveIntegerField()
    limit = models.PositiveIntegerField()
    total = models.PositiveIntegerField()
    done = models.PositiveIntegerField(default=0)
    impact = models.TextField(blank=True)
    failed = models.BooleanField(default=False)

    class Meta:
        default_permissions = ("add", "view")

    def __str__(self) -> str:
        return self.title
