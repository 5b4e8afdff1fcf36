"""Alerts about the policy and its models. `rules` and `trials` cannot import `billing`, so they send signals."""

from typing import Any

from django.dispatch import receiver
from django.utils import timezone

from billing.alerts import outbox
from rules.catalog.signals import item_cooled
from rules.signals import draft_waiting, rollout_moved


@receiver(item_cooled)
def model_went_down(item: str, reason: str, **_: Any) -> None:
    """A model that stays down is cooled again every few minutes. It is reported once in each hour."""
    now = timezone.now()
    outbox.add("model.down", "", {f"{now:%Y-%m-%d %H} {item}": {"item": item, "reason": reason}}, now)


@receiver(draft_waiting)
def draft_was_started(author: str, digest: str, **_: Any) -> None:
    now = timezone.now()
    outbox.add("draft.waiting", "", {f"{now:%Y-%m-%d} {digest}": {"author": author}}, now)


@receiver(rollout_moved)
def rollout_has_moved(event: str, key: str, text: str, **_: Any) -> None:
    outbox.add(event, "", {key: {"text": text}}, timezone.now())
