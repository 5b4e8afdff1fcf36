"""Turn another router's configuration into a policy document to review. Nothing here touches the live policy."""

from typing import NamedTuple

from rules.engine.document import Document


class Imported(NamedTuple):
    """`document` is resolved. `notes` say what could not be carried over as it was, and never quote a key."""

    document: Document
    notes: list[str]
