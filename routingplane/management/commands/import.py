import os
from typing import Any

from django.core.management import BaseCommand, CommandParser

from routingplane.management.files import format_for, read_file, write_file
from rules.catalog.prices import catalogue
from rules.files import tabular, yaml_reader
from rules.files.importers.litellm import import_litellm
from rules.files.importers.refly import import_refly
from rules.files.policy_file import write_policy
from rules.review.diff import printable


def _read_included(path: str) -> bytes:
    return read_file(path, yaml_reader.MAX_BYTES)[0]


class Command(BaseCommand):
    help = "Writes a policy document from a Refly or LiteLLM configuration, for review. It changes nothing itself."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        sources = parser.add_subparsers(dest="source", required=True)
        refly = sources.add_parser("refly", help="From CSV or JSON exports of two of Refly's tables.")
        refly.add_argument("items", help="The export of provider_items.")
        refly.add_argument("rules", nargs="?", help="The export of auto_model_routing_rules.")
        litellm = sources.add_parser("litellm", help="From the configuration of a LiteLLM proxy.")
        litellm.add_argument("config", help="Its config.yaml. Run this with the variables that the proxy has.")
        for source in (refly, litellm):
            source.add_argument("--format", choices=("yaml", "json"))
            source.add_argument("-o", "--output", help="Writes to this file.")

    def handle(self, *args: Any, source: str, output: str | None, **options: Any) -> None:
        if source == "refly":
            files = [read_file(path, tabular.MAX_BYTES) for path in (options["items"], options["rules"]) if path]
            document, notes = import_refly(*files)
        else:
            config = read_file(options["config"], yaml_reader.MAX_BYTES)
            document, notes = import_litellm(*config, catalogue(), environment=os.environ, read=_read_included)
        notes = [printable(note) for note in notes]
        format = format_for(output, options["format"])
        comments = "".join(f"# {note}\n" for note in notes) if format == "yaml" else ""
        write_file(output, comments + write_policy(document, format), self.stdout)
        counts = f"Carried over: models {len(document.items) - 1:,}, rules {len(document.rules):,}."
        for line in (*notes, counts, "Review the document, then run `routingplane policy apply` on it."):
            self.stderr.write(line, style_func=str)
