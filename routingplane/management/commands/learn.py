import sys
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from rich.console import Console
from rich.progress import Progress

from rules.files.tabular import MAX_BYTES, TableError
from rules.learning import registry, training
from rules.learning.examples import read_examples, read_prompts
from rules.learning.models import Router

_FILE = "CSV or JSON Lines with a `prompt` column, or - for standard input."


class Command(BaseCommand):
    help = "Trains routers on prompts with the outcomes of a weak and a strong model, and scores prompts with them."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        train = actions.add_parser("train", help="Trains the next version of a router, and says how good it is.")
        train.add_argument("name")
        train.add_argument("file", help=_FILE)
        for model in ("weak", "strong"):
            meaning = f"The {model} model's outcome: true or false, or a score where higher is better."
            train.add_argument(f"--{model}", required=True, metavar="COLUMN", help=meaning)
        score = actions.add_parser("score", help="Prints a number for each row: higher needs the strong model more.")
        score.add_argument("name", help="NAME for the newest version, or NAME@VERSION.")
        score.add_argument("file", help=_FILE)
        score.add_argument("--rank", action="store_true", help="Prints the rank, 0 to 1, that rules go by.")
        actions.add_parser("list", help="Lists every version of every router.")

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        try:
            getattr(self, action)(**options)
        except TableError as error:
            raise CommandError(str(error)) from None

    def train(self, name: str, file: str, weak: str, strong: str, **options: Any) -> None:
        registry.check_name(name)
        training.require_extra()
        examples = read_examples(_read(file), file, weak, strong)
        with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
            task = bar.add_task("Training", total=1)
            artifact, report = training.train(examples, lambda done: bar.update(task, completed=done))
        say = self.stdout.write
        say(f"Trained {registry.add(name, artifact, report, 'command')} on {report.examples:,} examples.")
        if report.apgr:
            say(f"Cross-validated APGR: {report.apgr}. Random routing has 0.5.")
        say(report.verdict)
        say("\nstrongShare  mean outcome  at random")
        for percent in range(0, 101, 10):
            say(f"{percent / 100:11.1f}  {report.curve[percent]:12.3f}  {report.random_quality(percent):9.3f}")

    def score(self, name: str, file: str, rank: bool, **options: Any) -> None:
        scorer = registry.scorer(name)
        for prompt in read_prompts(_read(file), file):
            self.stdout.write(f"{scorer.rank(prompt):.3f}" if rank else f"{scorer.score(prompt):.8f}")

    def list(self, **options: Any) -> None:
        for router in Router.objects.defer("artifact").order_by("name", "version"):
            found = router.findings
            apgr = f"APGR {found.apgr.value:.3f}" if found.apgr else "no APGR"
            verdict = "better than chance" if found.better_than_chance else "no better than chance"
            self.stdout.write(f"{router}\t{router.created_at:%Y-%m-%d}\t{found.examples} examples\t{apgr}\t{verdict}")


def _read(path: str) -> bytes:
    """One byte past the limit is enough for the reader to refuse it."""
    try:
        with open(0 if path == "-" else path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise CommandError(f"{path} cannot be read: {error.strerror}.") from None
