"""What whole conversations cost through routingplane, beside one account with five-minute caching.

python -m benchmarks.caching FILE

FILE is a CSV with the columns conversation, seconds, input_tokens, output_tokens and shared_tokens: one row for each
request, with its time since the conversation began and the size of the opening that an earlier request also had.
The product's own sessions, marks and engine run on a simulated clock. Only the provider is a model.
"""

import argparse
import csv
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path
from random import Random
from typing import NamedTuple

import django

from benchmarks.report import Result, report

_home = tempfile.TemporaryDirectory()
os.environ.update(DJANGO_SETTINGS_MODULE="routingplane.settings", ROUTINGPLANE_HOME=_home.name, REDIS_URL="")
django.setup()

from routingplane.audit.record import Call, Record, Settlement  # noqa: E402
from routingplane.core.threads import run_inline  # noqa: E402
from routingplane.pipeline.sessions import marks, warmth  # noqa: E402
from rules.engine.decide import decide  # noqa: E402
from rules.engine.document import parse  # noqa: E402
from rules.engine.policy import Policy  # noqa: E402
from rules.engine.pricing import Tokens, rounded  # noqa: E402
from rules.engine.request import Facts, GatewayFacts, Needs, Request  # noqa: E402
from rules.engine.resolve import resolve  # noqa: E402

PRICE = {"input": 3, "output": 15, "cache_read": 0.3, "cache_write": 3.75, "cache_write_1h": 6}
POOL = ["a", "b", "c", "d"]
LIFETIMES = {"5m": 300, "1h": 3600}
# Conversations begin at random within this time.
SPREAD = timedelta(days=1)
START = datetime(2030, 1, 7, tzinfo=UTC)


class Turn(NamedTuple):
    at: datetime
    conversation: str
    number: int
    input: int
    output: int
    shared: int


def read(file: Path) -> list[Turn]:
    """Every request of every conversation, in the order of the simulated clock."""
    turns, chance = [], Random(1)
    with file.open(encoding="utf-8-sig") as lines:
        for name, rows in groupby(csv.DictReader(lines), lambda row: row["conversation"]):
            begins = START + SPREAD * chance.random()
            for number, row in enumerate(rows):
                sizes = (int(row[column]) for column in ("input_tokens", "output_tokens", "shared_tokens"))
                turns.append(Turn(begins + timedelta(seconds=float(row["seconds"])), name, number, *sizes))
    return sorted(turns)


class Accounts:
    """Each account caches what is marked. A later five-minute write does not shorten an earlier one-hour write."""

    def __init__(self) -> None:
        self.cached: dict[tuple[str, str, str], tuple[int, datetime]] = {}

    def serve(self, account: str, turn: Turn, lifetime: str | None) -> Tokens:
        if not lifetime:
            return Tokens(turn.input, turn.output)
        entries = [self.cached.get((account, turn.conversation, each)) for each in LIFETIMES]
        read = min(turn.shared, max((size for size, until in filter(None, entries) if until >= turn.at), default=0))
        self.cached[account, turn.conversation, lifetime] = (turn.input, turn.at + timedelta(0, LIFETIMES[lifetime]))
        written = turn.input - read
        return Tokens(turn.input, turn.output, read, written, written if lifetime == "1h" else 0)


def policy() -> Policy:
    items = [{"id": name, "provider": name, "capabilities": ["tools"], "price": PRICE} for name in POOL]
    items.append({"id": "pool", "provider": "system", "target": {"models": POOL}})
    providers = [{"id": name, "protocol": "messages", "base_url": "http://localhost"} for name in POOL]
    return Policy(resolve(parse({"format": 1, "providers": providers, "items": items})))


def cost(rules: Policy, tokens: Tokens) -> int:
    price = rules.items[POOL[0]].price
    assert price
    return rounded(price.charge(tokens))


def direct(rules: Policy, turns: list[Turn], lifetime: str | None) -> int:
    accounts = Accounts()
    return sum(cost(rules, accounts.serve(POOL[0], turn, lifetime)) for turn in turns)


def routed(rules: Policy, turns: list[Turn], model: str, project: str) -> Counter[str]:
    """The bill of each account. The caller sends no marks and no session id."""
    accounts, bills = Accounts(), Counter[str]()
    for number, turn in enumerate(turns):
        session = warmth.session_id(project, None, turn.conversation.encode())
        request = Request(model, project=project, session_id=session, needs=Needs(tools=True), input_tokens=turn.input)
        facts = Facts(f"{project}-{number}", turn.at, assumed_output=16_384, gateway=GatewayFacts("chat"))
        if rules.reads_session(request):
            run_inline(warmth.note_session(facts, request, turns=turn.number))
        record = Record(facts.seed, request, facts, decide(rules, request, facts), "run", 1, turn.at)
        assert record.decision.selected
        item = record.decision.selected.item
        chosen = marks.choose(record, rules, item, turns=turn.number)
        call = Call(item, "ok", tokens := accounts.serve(item, turn, chosen.lifetime if chosen else None))
        record.settlement = Settlement(call, model, None, None, turn.at)
        run_inline(warmth.note_call(record, rules, call))
        bills[item] += cost(rules, tokens)
    return bills


def measure(turns: list[Turn], project: str = "benchmark") -> Iterator[Result]:
    rules = policy()
    reference = direct(rules, turns, "5m")
    basis = f"{len(turns):,} requests; ${reference / 1e9:,.0f} going direct"
    yield Result("one account", routed(rules, turns, "a", project).total() / reference, at_most=0.95, basis=basis)
    bills = routed(rules, turns, "pool", f"{project}-pool")
    busiest = f"the busiest has {max(bills.values()) / bills.total():.0%} of the bill"
    yield Result("a pool of four accounts", bills.total() / reference, at_most=0.97, basis=busiest)
    yield Result("going direct with one-hour marks", direct(rules, turns, "1h") / reference)
    yield Result("going direct with no marks", direct(rules, turns, None) / reference)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    return report(list(measure(read(parser.parse_args().file))))


if __name__ == "__main__":
    sys.exit(main())
