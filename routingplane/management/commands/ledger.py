import getpass
from argparse import ArgumentTypeError
from datetime import date
from typing import Any

import msgspec
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import connection
from django.utils import timezone

from billing import projects, statements, verification
from billing.corrections import Terms
from routingplane.core.errors import invalid_from
from routingplane.core.spreadsheet import csv_chunks
from routingplane.pipeline import repricing
from routingplane.workbench.keys import key_names
from rules import snapshot
from rules.engine.document import Rates, to_plain
from rules.engine.money import spell

_GROUPINGS = "project, user, model, key, requested, metadata.NAME"


def day(text: str) -> date:
    return date.fromisoformat(text)


def month(text: str) -> date:
    if not 1970 <= (first := date.fromisoformat(f"{text}-01")).year < 9000:
        raise ValueError
    return first


def grouping(text: str) -> str:
    if not statements.is_grouping(text):
        raise ArgumentTypeError(f"must be one of: {_GROUPINGS}")
    return text


class Command(BaseCommand):
    help = "Checks the ledger, corrects wrong prices in it, and prints statements."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        actions.add_parser("verify", help="Recomputes every balance, wallet and open hold, and fails on a difference.")
        reprice = actions.add_parser("reprice", help="Previews corrections for an item. --confirm books them.")
        reprice.add_argument("item")
        reprice.add_argument("--from", dest="first_day", type=day, required=True, metavar="YYYY-MM-DD", help="In UTC.")
        reprice.add_argument("--to", dest="last_day", type=day, required=True, metavar="YYYY-MM-DD", help="Included.")
        reprice.add_argument("--price", metavar="JSON", help='The right price, such as {"input": 3, "output": 15}.')
        reprice.add_argument("--credits", metavar="JSON", help="The right credit rates.")
        reprice.add_argument(
            "--only", choices=["cost", "credits"], help="With no rates given, both of the item's present ones apply."
        )
        reprice.add_argument("--confirm", action="store_true")
        reprice.add_argument("--reason", default="", help="Required with --confirm.")
        reprice.add_argument("--author", help="By default, your login name.")
        statement = actions.add_parser("statement", help="Prints a month's statement as CSV.")
        statement.add_argument("month", type=month, metavar="YYYY-MM")
        statement.add_argument("--by", type=grouping, default="project", help=f"One of: {_GROUPINGS}.")
        statement.add_argument("--total", action="store_true", help="Adds a last row with the total.")
        statement.add_argument("--project", default="")
        statement.add_argument("--timezone", dest="zone", default="UTC")

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        getattr(self, action)(**options)

    def verify(self, **options: Any) -> None:
        size, found = verification.verify(self.stdout.write)
        checked = f"{size.entries:,} entries, {size.balances:,} balances and {size.holds:,} open holds"
        checked += f", and {size.wallets:,} wallets" if size.wallets else ""
        if found:
            raise CommandError(f"{found:,} difference{'s' * (found > 1)} among {checked}.")
        self.stdout.write(f"The ledger adds up: {checked}.")
        if not size.entries:
            name = connection.settings_dict["NAME"]
            self.stderr.write(f"The ledger in {name} is empty. For another, set ROUTINGPLANE_HOME or DATABASE_URL.")

    def reprice(self, confirm: bool, reason: str, author: str | None, **options: Any) -> None:
        if confirm and not reason.strip():
            raise CommandError("--confirm needs a --reason.")
        terms, now = _terms(**options), timezone.now()
        for name, rates in (("Price", terms.price), ("Credits", terms.credits)):
            self.stdout.write(f"{name}: {msgspec.json.encode(to_plain(rates)).decode() if rates else 'left alone'}")
        seen = repricing.preview(terms, now)
        if not seen.projects:
            self.stdout.write(f'Nothing to correct: no call of "{terms.item}" on these days would change.')
            return
        for name, sums in (*seen.projects.items(), ("All projects", seen.total)):
            self.stdout.write(
                f"{name}: {sums.decisions:,} to correct ({sums.unpriced:,} unpriced), "
                f"cost {spell(sums.cost)} -> {spell(sums.new_cost)} USD, "
                f"credits {spell(sums.credits)} -> {spell(sums.new_credits)}"
            )
        if not confirm:
            self.stdout.write("This is a preview. Add --confirm and --reason to book it.")
        elif run := repricing.reprice(terms, now, author or getpass.getuser(), reason, timezone.now()):
            self.stdout.write(f"Booked as repricing {run.pk}.")

    def statement(self, month: date, by: str, project: str, zone: str, total: bool, **options: Any) -> None:
        if zone not in projects.zones():
            raise CommandError("--timezone must be the name of a time zone, such as America/New_York.")
        if project and not projects.payer(project):
            raise CommandError(f'No project has the id "{project}".')
        rows = statements.rows(month, by, project, zone, total=total, key_names=key_names())
        for chunk in csv_chunks(statements.header(by), rows):
            self.stdout.write(chunk, ending="")


def _terms(item: str, first_day: date, last_day: date, only: str | None, **options: Any) -> Terms:
    price, credits = _rates("price", options["price"]), _rates("credits", options["credits"])
    if price is None and credits is None:
        if not (present := snapshot.live.get().items.get(item)):
            raise CommandError(f'The policy has no item "{item}". For a retired one, give --price or --credits.')
        price, credits = (each.rates if each else None for each in (present.price, present.credits))
    return Terms(item, first_day, last_day, None if only == "credits" else price, None if only == "cost" else credits)


def _rates(name: str, text: str | None) -> Rates | None:
    try:
        return None if text is None else msgspec.json.decode(text, type=Rates)
    except msgspec.ValidationError as error:
        raise CommandError(f"--{name}: {invalid_from(error).message}") from None
    except msgspec.DecodeError:
        raise CommandError(f'--{name} must be JSON, such as {{"input": 3, "output": 15}}.') from None
