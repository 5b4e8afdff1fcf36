from django import template

from trials.models import Rollout
from trials.rollouts import lifecycle

register = template.Library()


@register.simple_tag
def open_rollout(kind: str, subject: str) -> Rollout | None:
    """`kind` is "rule" or "virtual_model"."""
    return lifecycle.open_on(subject, None) if kind == "rule" else lifecycle.open_on(None, subject)
