"""Figures, their targets, and the exit status that follows from them."""

from collections.abc import Iterable
from dataclasses import dataclass

from rich.console import Console
from rich.table import Table


@dataclass
class Result:
    """With neither bound, a figure that is only shown. `basis` gives the readings from which it came."""

    measure: str
    value: float
    unit: str = "×"
    at_least: float | None = None
    at_most: float | None = None
    basis: str = ""

    @property
    def target(self) -> str:
        if self.at_least is not None:
            return f"≥ {self.at_least:g}{self.unit}"
        return "" if self.at_most is None else f"≤ {self.at_most:g}{self.unit}"

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )


def report(results: Iterable[Result]) -> int:
    """Prints the table, and returns the exit status: 1 if any target was missed."""
    table, missed = Table("measure", "result", "target", "", "readings", box=None), False
    for result in results:
        verdict = "[red]MISSED" if not result.met else "[green]met" if result.target else ""
        table.add_row(result.measure, f"{result.value:,.2f}{result.unit}", result.target, verdict, result.basis)
        missed |= not result.met
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(table)
    return int(missed)
