from django.db import models


class Stamp(models.Model):
    """Changes whenever a topic's rows do, so that one small query tells a process what to load again."""

    topic = models.CharField(primary_key=True, max_length=40)
    token = models.BigIntegerField(default=0)
    value = models.JSONField(null=True, help_text="For a topic that has no table of its own.")

    class Meta:
        default_permissions = ()


class Change(models.Model):
    """The rows that one touch of a topic named. A gap in the chain of tokens means that anything may have changed."""

    topic = models.CharField(max_length=40)
    previous = models.BigIntegerField()
    token = models.BigIntegerField()
    keys = models.JSONField()

    class Meta:
        default_permissions = ()
        indexes = (models.Index(fields=["topic", "token"], name="change_by_topic"),)
