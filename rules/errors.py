"""The errors that `rules.publish.editing` raises, under the name by which scripts import them."""

from routingplane.core.errors import Conflict, Invalid, NotFound, Refusal, Stale, Unavailable

__all__ = ["Conflict", "Invalid", "NotFound", "Refusal", "Stale", "Unavailable"]
