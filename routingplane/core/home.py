"""The directory where an embedded installation keeps its state."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile


def create(home: Path) -> None:
    home.mkdir(mode=0o700, parents=True, exist_ok=True)


def secret(home: Path) -> str:
    path = home / "secret"
    if not path.exists():
        create(home)
        # Linked into place whole, so that commands which start together agree on one.
        with NamedTemporaryFile("w", dir=home) as file, suppress(FileExistsError):
            file.write(secrets.token_urlsafe(50))
            file.flush()
            os.link(file.name, path)
    return path.read_text().strip()
