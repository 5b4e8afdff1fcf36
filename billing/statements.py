"""Monthly statements, from the ledger alone. Spend and its corrections count in the month of the hold."""

from collections.abc import Iterator, Mapping
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from billing.periods import span_at
from billing.spend import measures
from billing.spend.measures import Totals
from billing.spend.query import Selection, is_metadata, totals
from rules.engine.money import spell

# Besides these, a statement can be by "metadata.NAME".
GROUPINGS = {
    "project": ("project",),
    "user": ("project", "user_id"),
    "model": ("project", "item"),
    "key": ("project", "key_id"),
    "requested": ("project", "requested"),
}
# Each column of the file, with its field of `Totals`. New columns go last, since programs read these files.
_COLUMNS = {
    "calls": "calls",
    "unpriced_calls": "unpriced_calls",
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cost_usd": "cost",
    "cost_corrections_usd": "cost_corrections",
    "credits_billed": "credits",
    "credit_corrections": "credit_corrections",
    "expired_estimates_usd": "expired_cost",
    "estimated_calls": "estimated_calls",
}


def is_grouping(by: str) -> bool:
    return by in GROUPINGS or is_metadata(by)


def grouped_by(by: str) -> tuple[str, ...]:
    return GROUPINGS.get(by) or ("project", by)


def header(by: str) -> list[str]:
    return ["month", *grouped_by(by), *_COLUMNS, "timezone", *(["key_name"] if by == "key" else [])]


def groups(month: date, by: str, project: str = "", timezone: str = "UTC") -> dict[tuple[str, ...], Totals]:
    span = span_at(datetime(month.year, month.month, 15, tzinfo=UTC), "month", timezone)
    return dict(sorted(totals(Selection(*span, project), *grouped_by(by)).items()))


def lines(month: date, by: str, project: str = "", timezone: str = "UTC") -> Iterator[dict[str, Any]]:
    """Amounts are in billionths, and include their corrections."""
    for group, sums in groups(month, by, project, timezone).items():
        figures = {column: getattr(sums, field) for column, field in _COLUMNS.items()}
        yield dict(zip(grouped_by(by), group, strict=True)) | figures


def rows(
    month: date,
    by: str,
    project: str = "",
    timezone: str = "UTC",
    *,
    total: bool = False,
    key_names: Mapping[str, str] | None = None,
) -> Iterator[list[object]]:
    """With `total`, a last row has the sums, and "Total" in place of the month."""
    found = groups(month, by, project, timezone)
    for group, sums in found.items():
        name = [(key_names or {}).get(group[-1], "")] if by == "key" else []
        yield [f"{month:%Y-%m}", *group, *_figures(sums), timezone, *name]
    if total:
        blanks = [""] * (len(grouped_by(by)) - 1)
        name = [""] if by == "key" else []
        yield ["Total", project, *blanks, *_figures(measures.total(found.values())), timezone, *name]


def _figures(sums: Totals) -> Iterator[object]:
    for column, field in _COLUMNS.items():
        value = getattr(sums, field)
        yield value if column.endswith(("calls", "tokens")) else Decimal(spell(value))
