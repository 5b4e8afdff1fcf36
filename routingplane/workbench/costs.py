"""What a past request would cost on another model, or at other prices."""

import msgspec
from django.utils.translation import gettext as _
from django.utils.translation import ngettext
from msgspec.structs import replace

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
    # Of the unpriced, those whose model or price changes.
    unknown_changes: int = 0
    # The calls that would miss a prompt cache which they hit, and the part of `after` that is due to that.
    broken_caches: int = 0
    cache_loss: int = 0

    def add(
        self, record: Record, before: tuple[Model, int | None], after: tuple[Model, int | None], missed: int = 0
    ) -> None:
        """Each side is a model with its estimate. Settled token counts, where there are any, replace the estimates.

        `missed` tokens were read from the cache before, and have to be written to it after.
        """
        settlement = record.settlement
        tokens = settlement.call.tokens if settlement else None
        if record.blocked or record.status == "cancelled" or (settlement and not tokens):
            return
        old, new = before[0].price, after[0].price
        if not (old and new):
            self.unpriced += 1
            self.unknown_changes += before[0].id != after[0].id or old is not new
        elif settlement and tokens:
            served = settlement.call.outcome == "ok"
            cost = rounded(old.charge(tokens, served=served))
            self.before += cost
            if new.rates != old.rates:
                cost = rounded(new.charge(tokens, served=served))
            if missed and after[0].caches:
                cold = replace(tokens, cache_read=tokens.cache_read - missed, cache_write=tokens.cache_write + missed)
                loss = rounded(new.charge(cold, served=served)) - cost
                self.broken_caches, self.cache_loss, cost = self.broken_caches + 1, self.cache_loss + loss, cost + loss
            self.after += cost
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
            return _("unknown") if self.unpriced else _("none ran")
        if not self.difference:
            return _("unknown") if self.unknown_changes else _("no change")
        return f"{'+' if self.difference > 0 else '−'}{dollars(abs(self.difference))}"

    @property
    def span(self) -> str:
        return f"{dollars(self.before)} → {dollars(self.after)}" if self.known else ""

    @property
    def caches(self) -> str:
        if not self.broken_caches:
            return ""
        return ngettext(
            "%(count)s call would miss a prompt cache, which adds %(amount)s to that cost",
            "%(count)s calls would miss a prompt cache, which adds %(amount)s to that cost",
            self.broken_caches,
        ) % {"count": f"{self.broken_caches:,}", "amount": dollars(self.cache_loss)}

    @property
    def basis(self) -> str:
        parts = [
            (self.settled, _("%(count)s by settled token counts")),
            (self.estimated, _("%(count)s by estimates")),
            (self.unpriced, _("%(count)s left out for a model with no price")),
        ]
        return ", ".join(how % {"count": f"{count:,}"} for count, how in parts if count)


def dollars(nanos: int) -> str:
    """To the cent, or for less than a dollar, to three figures."""
    places = 2 if nanos >= NANO or not nanos else min(9, 12 - len(str(nanos)))
    return f"${nanos / NANO:,.{places}f}"
