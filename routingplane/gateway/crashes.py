"""Logs a fault in code that handles prompts."""

import logging
import traceback


def log_crash(log: logging.Logger, part: str, error: Exception) -> None:
    """Without the exception's own words, which could quote a prompt or a key."""
    log.error("%s failed with %s\n%s", part, type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
