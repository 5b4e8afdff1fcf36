import getpass
import sys
from contextlib import suppress
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from routingplane.management.files import format_for, read_file, write_file
from routingplane.workbench.replay.comparing import replay
from routingplane.workbench.replay.impact import impact_text
from rules import draft, publish, snapshot
from rules.engine.document import Document
from rules.files.policy_file import errors_located, read_policy, write_policy
from rules.files.yaml_reader import MAX_BYTES
from rules.findings import findings_of
from rules.review.diff import diff, diff_text, printable


class Command(BaseCommand):
    help = "Applies, compares, checks and exports the policy as YAML or JSON."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        apply = actions.add_parser("apply", help="Replaces the policy whole. In review mode, replaces the draft.")
        apply.add_argument("--note", default="", help="Kept in the history.")
        compare = actions.add_parser("diff", help="Prints what applying the file would change in the live policy.")
        compare.add_argument("--replay", action="store_true", help="Also decides recent requests again under it.")
        compare.add_argument("--days", type=int, default=7, help="How far back to replay (7).")
        compare.add_argument("--limit", type=int, default=10_000, help="The most requests to replay (10000).")
        compare.add_argument("--exit-code", action="store_true", help="Exits with status 2 if anything differs.")
        check = actions.add_parser("check", help="Validates the file and prints its lint.")
        check.add_argument("--strict", action="store_true", help="Fails if lint finds anything.")
        for action in (apply, compare, check):
            action.add_argument("file", help="YAML or JSON; - for standard input.")
        export = actions.add_parser("export", help="Prints the live policy.")
        export.add_argument("--format", choices=("yaml", "json"))
        export.add_argument("-o", "--output", help="Writes to this file.")
        which = export.add_mutually_exclusive_group()
        which.add_argument("--version", dest="number", type=int, help="An earlier version instead.")
        which.add_argument("--draft", dest="of_draft", action="store_true", help="The draft instead.")

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        getattr(self, f"_{action}")(**options)

    def _apply(self, file: str, note: str, **options: Any) -> None:
        document, before = _read(file), snapshot.document_of(publish.newest())
        edit = publish.apply(document, _author(), note or f"Applied {'standard input' if file == '-' else file}")
        if not edit.published and not edit.drafted:
            self.stdout.write(f"No changes. Version {edit.version} is live.")
            return
        self.stdout.write(diff_text(diff(before, document)))
        for finding in findings_of(document):
            self.stderr.write(printable(f"Warning: {finding}"))
        if edit.drafted:
            self.stdout.write(f"Review is on: this is now the draft, and version {edit.version} stays live.")
            if note:
                self.stderr.write("Warning: a draft keeps no note. Give it when the draft is published.")
        else:
            self.stdout.write(f"Version {edit.version} is live.")

    def _diff(self, file: str, days: int, limit: int, exit_code: bool, **options: Any) -> None:
        if not 1 <= days <= 3650 or limit < 1:
            raise CommandError("--days must be between 1 and 3,650, and --limit at least 1.")
        document = _read(file)
        changes = diff(snapshot.document_of(publish.newest()), document)
        self.stdout.write(diff_text(changes))
        if options["replay"]:
            self.stdout.write(f"\n{impact_text(replay(document, days=days, limit=limit))}")
        if exit_code and changes:
            sys.exit(2)

    def _check(self, file: str, strict: bool, **options: Any) -> None:
        document = _read(file)
        findings = findings_of(document)
        for finding in findings:
            self.stdout.write(printable(str(finding)))
        counts = f"models: {len(document.items) - 1:,}, rules: {len(document.rules):,}, findings: {len(findings):,}"
        self.stdout.write(f"The policy is valid ({counts}).")
        if strict and findings:
            raise CommandError("With --strict, a finding is a failure.")

    def _export(
        self, format: str | None, output: str | None, number: int | None, of_draft: bool, **options: Any
    ) -> None:
        version = publish.newest() if number is None else publish.version(number)
        document = draft.read() if of_draft else snapshot.document_of(version)
        write_file(output, write_policy(document, format_for(output, format)), self.stdout)


def _read(path: str) -> Document:
    data, name = read_file(path, MAX_BYTES)
    document = read_policy(data, name)
    with errors_located(data, name):
        return draft.checked(document)


def _author() -> str:
    # A container may run under a user id that has no name.
    with suppress(KeyError, OSError):
        return f"command ({getpass.getuser()})"
    return "command"
