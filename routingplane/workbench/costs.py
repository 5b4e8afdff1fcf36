"""What a past request would cost on another model, or at other prices."""

import msgspec

from routingplane.audit.record import Record
from rules.engine.fit import Model
from rules.engine.money import NANO
from rules.engine.pricing import rounded


class Costs(msgspec.Struct):
    """Sums in billionths of a USD, over the requests whose cost is known on both sides."""

    before: int = 0
    after: int = 0
    settled: int = 0
    estimated: int = 0
    unpriced: int = 0

    def add(self, record: Record, before: tuple[Model, int | None], after: tuple[Model, int | None]) -> None:
        """Each side is a model with its estimate. Settled token counts, where there are any, replace the estimates."""
        settlement = record.settlement
        tokens = settlement.call.tokens if settlement else None
        if record.blocked or record.status == "cancelled" or (settlement and not tokens):
            return
        old, new = before[0].price, after[0].price
        if not (old and new):
            self.unpriced += 1
        elif settlement and tokens:
            served = settlement.call.outcome == "ok"
            cost = rounded(old.charge(tokens, served=served))
            self.before += cost
            self.after += cost if new.rates == old.rates else rounded(new.charge(tokens, served=served))
            self.settled += 1
        else:
            self.before += before[1] or 0
            self.after += after[1] or 0
            self.estimated += 1

    def include(self, other: "Costs") -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name) + getattr(other, name))

    @property
    def known(self) -> bool:
        return bool(self.settled or self.estimated)

    @property
    def difference(self) -> int:
        return self.after - self.before

    @property
    def change(self) -> str:
        """Such as "-$1.20 (-35%)"."""
        return self.amount + self.share

    @property
    def share(self) -> str:
        return f" ({self.difference / self.before:+.1%})" if self.before and self.difference else ""

    @property
    def amount(self) -> str:
        if not self.known:
            return "unknown" if self.unpriced else "none ran"
        if not self.difference:
            return "no change"
        return f"{'+' if self.difference > 0 else '−'}{dollars(abs(self.difference))}"

    @property
    def span(self) -> str:
        return f"{dollars(self.before)} → {dollars(self.after)}" if self.known else ""

    @property
    def basis(self) -> str:
        parts = [
            (self.settled, "by settled token counts"),
            (self.estimated, "by estimates"),
            (self.unpriced, "left out for a model with no price"),
        ]
        return ", ".join(f"{count:,} {how}" for count, how in parts if count)


def dollars(nanos: int) -> str:
    """To the cent, or for less than a dollar, to three figures."""
    places = 2 if nanos >= NANO or not nanos else min(9, 12 - len(str(nanos)))
    return f"${nanos / NANO:,.{places}f}"
