from django.db import models

from rules.engine.vocabulary import MAX_ID


class Router(models.Model):
    """One training run's result. It never changes: training again under the same name adds a version."""

    name = models.CharField(max_length=200)
    version = models.PositiveIntegerField()
    artifact = models.JSONField()
    report = models.JSONField()
    author = models.CharField(max_length=MAX_ID, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["name", "version"], name="router_version_is_unique"),)

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"
