from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from rules.engine.vocabulary import MAX_ID


class Channel(models.Model):
    """A Slack channel, Feishu group or list of e-mail addresses that gets alerts."""

    class Kind(models.TextChoices):
        SLACK = "slack", "Slack"
        FEISHU = "feishu", _("Feishu or Lark")
        EMAIL = "email", _("E-mail")

    name = models.CharField(_("name"), max_length=MAX_ID, unique=True)
    kind = models.CharField(_("kind"), max_length=10, choices=Kind)
    secret = models.TextField(editable=False, help_text="The address and the signing secret, encrypted.")
    events = models.JSONField(default=list)
    projects = models.JSONField(default=list, blank=True, help_text="Empty means all projects.")
    site_url = models.CharField(max_length=MAX_ID, help_text="Where the links in a message lead.")
    enabled = models.BooleanField(default=True)

    class Meta:
        verbose_name, verbose_name_plural = _("alert channel"), _("alert channels")
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name


class Alert(models.Model):
    """One event for one channel. Alerts that wait at the same time are sent as one message."""

    id = models.CharField(primary_key=True, max_length=32, help_text="A digest of the channel, event and subject.")
    # No constraint: a channel that was deleted a moment ago must not fail the transaction that raised the alert.
    channel = models.ForeignKey(Channel, models.CASCADE, related_name="alerts", db_index=False, db_constraint=False)
    event = models.CharField(max_length=40)
    user_id = models.CharField(max_length=MAX_ID, blank=True, help_text="The user that the text names, if any.")
    text = models.TextField()
    created_at = models.DateTimeField(db_index=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    tried_at = models.DateTimeField(null=True)
    next_attempt_at = models.DateTimeField(null=True, help_text="Empty once it is sent or given up.")
    sent_at = models.DateTimeField(null=True)
    last_error = models.CharField(max_length=MAX_ID, blank=True)

    class Meta:
        default_permissions = ()
        indexes = (
            models.Index(fields=["channel", "tried_at"], name="alert_by_channel"),
            models.Index(fields=["next_attempt_at"], name="alert_due", condition=Q(next_attempt_at__isnull=False)),
        )

    def __str__(self) -> str:
        return self.text
