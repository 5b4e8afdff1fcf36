"""What a replay found. It grows with the policy, never with the traffic."""

from datetime import datetime

import msgspec
from django.utils.translation import gettext, ngettext

from routingplane.workbench.costs import Costs, dollars
from rules.engine.reasons import Reason

EXAMPLES = 10


def _shown(reason: Reason | str) -> str:
    """Replays of earlier releases hold plain sentences."""
    return reason if isinstance(reason, str) else reason.translated(gettext)


class Example(msgspec.Struct):
    """`before` and `after` are the items' names."""

    id: str
    at: datetime
    scene: str
    project: str
    before: str | None
    after: str | None
    why: Reason | str

    @property
    def words(self) -> str:
        return _shown(self.why)


class Move(msgspec.Struct):
    """Requests that go from one item to another. None stands for a rejection, whose reason is `code`."""

    before: str | None
    after: str | None
    code: str | None
    example: Example
    count: int = 0
    costs: Costs = msgspec.field(default_factory=Costs)


class Gap(msgspec.Struct):
    reason: Reason | str
    example: str
    count: int = 0

    @property
    def words(self) -> str:
        return _shown(self.reason)


class Impact(msgspec.Struct):
    """A candidate against the `baseline` version. `moves` and `gaps` are largest first."""

    baseline: int
    days: int
    limit: int
    total: int = 0
    oldest: datetime | None = None
    newest: datetime | None = None
    # The model is the same, but another rule chose it or its reasoning parameters differ.
    other_rule: int = 0
    other_params: int = 0
    # A budget stopped them then, so they cost nothing on either side.
    blocked: int = 0
    costs: Costs = msgspec.field(default_factory=Costs)
    moves: list[Move] = []
    gaps: list[Gap] = []
    # The sessions that are warm now and that publishing would move, and what writing their caches again costs, once.
    moved_sessions: int = 0
    moving_cost: int = 0

    @property
    def moving(self) -> str:
        if not self.moved_sessions:
            return ""
        return ngettext(
            "Publishing now would move {count:,} warm session, at a one-time cost of about {cost}",
            "Publishing now would move {count:,} warm sessions, at a one-time cost of about {cost}",
            self.moved_sessions,
        ).format(count=self.moved_sessions, cost=dollars(self.moving_cost))

    @property
    def unknown(self) -> int:
        return sum(gap.count for gap in self.gaps)

    @property
    def replayed(self) -> int:
        return self.total - self.unknown

    @property
    def changed(self) -> int:
        return sum(move.count for move in self.moves)

    @property
    def rejected(self) -> int:
        return sum(move.count for move in self.moves if move.after is None)

    @property
    def share(self) -> str:
        return f"{self.changed / self.replayed:.1%}" if self.replayed else ""

    @property
    def examples(self) -> list[Example]:
        """The newest request of each kind of change, rejections first."""
        return [move.example for move in sorted(self.moves, key=lambda move: move.after is not None)[:EXAMPLES]]


def impact_text(impact: Impact) -> str:
    """For a terminal."""
    if not impact.total:
        return f"There were no requests in the last {impact.days} days to replay."
    lines = [
        f"Replayed {impact.replayed:,} of the {impact.total:,} most recent requests, "
        f"against version {impact.baseline}: {impact.changed:,} change, {impact.rejected:,} of them to a rejection."
    ]
    for move in impact.moves:
        rejected = f"rejected ({move.code})"
        cost = f"  {move.costs.change}" if move.before and move.after else ""
        route = f"{move.before or rejected} → {move.after or rejected}"
        lines.append(f"{move.count:>9,}  {route}{cost}  e.g. {move.example.id}")
    if impact.other_rule:
        lines.append(f"{impact.other_rule:>9,}  keep their model, under another rule")
    if impact.other_params:
        lines.append(f"{impact.other_params:>9,}  keep their model, with other reasoning parameters")
    if impact.costs.basis:
        lines.append(
            f"Cost: {', '.join(filter(None, [impact.costs.span, impact.costs.change]))}; {impact.costs.basis}."
        )
    lines += [f"{sentence}." for sentence in (impact.costs.caches, impact.moving) if sentence]
    if impact.gaps:
        lines.append(f"Could not replay {impact.unknown:,}:")
        lines += [f"{gap.count:>9,}  {gap.reason}." for gap in impact.gaps]
    return "\n".join(lines)
