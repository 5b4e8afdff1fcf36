import os
import sys
from collections.abc import Iterable
from datetime import date
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.utils import timezone

from routingplane.audit import export, retention, rollups
from routingplane.audit.listing import Filters
from routingplane.core.spreadsheet import csv_chunks

_OPTIONS = {"q": "search", "user_id": "user", "item": "model"}


def _option(name: str) -> str:
    return f"--{_OPTIONS.get(name, name).replace('_', '-')}"


class Command(BaseCommand):
    help = "Exports and prunes the decisions, and rebuilds the dashboard's rollups."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        exporting = actions.add_parser("export", help="Writes the decisions that match, oldest first.")
        exporting.add_argument("--format", choices=export.FORMATS, help="By default the file's, else csv.")
        exporting.add_argument("--output", type=Path, help="A file, in place of standard output.")
        for name, field in Filters.base_fields.items():
            choices = [value for value, _ in getattr(field, "choices", ()) if value] or None
            exporting.add_argument(_option(name), dest=name, choices=choices, help=str(field.label or ""))
        rebuild = actions.add_parser("rebuild", help="Works the rollups out afresh from the decisions.")
        rebuild.add_argument("--since", type=date.fromisoformat, metavar="DAY", help="The first day, in UTC.")
        rebuild.add_argument("--until", type=date.fromisoformat, metavar="DAY", help="The last day.")
        prune = actions.add_parser("prune", help="Deletes old decisions now, as the worker does by itself.")
        prune.add_argument("--days", type=int, help="How many whole days to keep, besides today.")

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        getattr(self, action)(**options)

    def export(self, format: str | None, output: Path | None, **options: Any) -> None:
        filters = Filters({name: options[name] for name in Filters.base_fields})
        if not filters.is_valid():
            faults = (f"{_option(name)}: {texts[0]}" for name, texts in filters.errors.items())
            raise CommandError(" ".join(faults))
        chunks: Iterable[bytes]
        if format == "jsonl" or (not format and output and output.suffix.lower() in (".jsonl", ".ndjson")):
            chunks = export.jsonl_chunks(filters.sources())
        else:
            # A file gets a byte-order mark, without which Excel does not read it as UTF-8.
            texts = enumerate(csv_chunks(export.HEADER, export.csv_rows(filters.sources())))
            chunks = (text.encode("utf-8-sig" if output and not n else "utf-8") for n, text in texts)
        try:
            with output.open("wb") if output else open(sys.stdout.fileno(), "wb", closefd=False) as file:
                file.writelines(chunks)
        except BrokenPipeError:
            # The reader, such as `head`, has had enough.
            sys.exit(os.EX_OK)
        except OSError as error:
            raise CommandError(f"Cannot write {output or 'the export'}: {error.strerror}.") from None

    def rebuild(self, since: date | None, until: date | None, **options: Any) -> None:
        horizon = retention.pruned_before()
        if since and horizon and since < horizon:
            raise CommandError(f"Decisions before {horizon} have been pruned, so their rollups cannot be rebuilt.")
        if since and until and until < since:
            raise CommandError("--until is before --since.")
        days = rollups.rebuildable_days(since, until)
        decisions = sum(rollups.rebuild(day) or 0 for day in days)
        self.stdout.write(f"Days rebuilt: {len(days):,}. Decisions counted: {decisions:,}.")
        if horizon:
            self.stdout.write(f"The days before {horizon} have been pruned, and keep their rollups.")

    def prune(self, days: int | None, **options: Any) -> None:
        if days is not None and not 1 <= days <= 36_500:
            raise CommandError("--days must be between 1 and 36,500.")
        self.stdout.write(f"Decisions deleted: {retention.prune(timezone.now(), days):,}.")
