"""The files that commands are given, and those that they write."""

import sys
from pathlib import Path

from django.core.management import CommandError
from django.core.management.base import OutputWrapper


def read_file(path: str, limit: int) -> tuple[bytes, str]:
    """The content and name of a file, or of standard input for "-". Enough is read to tell that it is over `limit`."""
    try:
        if path == "-":
            return sys.stdin.buffer.read(limit + 1), "standard input"
        with open(path, "rb") as file:
            return file.read(limit + 1), path
    except OSError as error:
        raise CommandError(f"{path} cannot be read: {error.strerror}.") from None


def write_file(path: str | None, text: str, stdout: OutputWrapper) -> None:
    if not path:
        stdout.write(text)
        return
    try:
        Path(path).write_text(text, encoding="utf-8")
    except OSError as error:
        raise CommandError(f"{path} cannot be written: {error.strerror}.") from None


def format_for(path: str | None, asked: str | None) -> str:
    return asked or ("json" if path and path.lower().endswith(".json") else "yaml")
