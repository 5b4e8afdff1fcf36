from functools import cached_property
from typing import Any

import msgspec
from django.db import models
from django.db.models import Q
from django.utils.translation import gettext

from rules.engine.vocabulary import MAX_ID
from rules.learning.report import Report

MAX_NAME = 200


class Router(models.Model):
    """One training run's result. It never changes: training again under the same name adds a version."""

    name = models.CharField(max_length=MAX_NAME)
    version = models.PositiveIntegerField()
    artifact = models.JSONField()
    report = models.JSONField()
    author = models.CharField(max_length=MAX_ID, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        default_permissions = ("add", "view")
        constraints = (models.UniqueConstraint(fields=["name", "version"], name="router_version_is_unique"),)

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            raise TypeError("Policy versions depend on a router as it was trained, so it cannot be changed.")
        super().save(*args, **kwargs)

    @cached_property
    def findings(self) -> Report:
        return msgspec.convert(self.report, Report)


class Training(models.Model):
    """A set of examples on its way to becoming a router. It is over once it has a `router` or an `error`."""

    name = models.CharField(max_length=MAX_NAME)
    author = models.CharField(max_length=MAX_ID)
    created_at = models.DateTimeField(auto_now_add=True)
    examples = models.BinaryField(null=True, help_text="Features and outcomes, without the prompts' text.")
    starts = models.PositiveSmallIntegerField(default=0)
    percent = models.PositiveSmallIntegerField(default=0)
    router = models.OneToOneField(Router, models.CASCADE, null=True, related_name="+")
    error = models.TextField(blank=True)
    # The error's template and arguments, from which it is shown in the reader's language.
    error_phrase = models.JSONField(null=True)

    class Meta:
        default_permissions = ()
        constraints = (
            models.CheckConstraint(
                condition=Q(examples=None) | Q(router=None, error=""), name="examples_end_with_their_training"
            ),
        )

    def __str__(self) -> str:
        return f"Training of {self.name}"

    @property
    def translated_error(self) -> str:
        if not self.error_phrase:
            return self.error
        template, args = self.error_phrase
        return gettext(template).format_map(args)
