"""A rollout in sentences. They are English for the API, the history and alerts, and the admin translates them."""

from datetime import datetime
from functools import reduce
from math import ceil
from typing import Literal

import msgspec

from routingplane.core.language import Phrase
from trials.models import Rollout
from trials.rollouts.statistics import Evidence, compare

Kind = Literal[
    "started",
    "stepped",
    "promoted",
    "promoted_by_hand",
    "rolled_back",
    "stopped_by_hand",
    "edited",
    "deleted",
    "model_deleted",
    "undone",
    "discarded",
]
MEASURE_NAMES = {
    "error_rate": Phrase("error rate"),
    "score": Phrase("score"),
    "latency": Phrase("latency"),
    "cost": Phrase("cost of a call"),
}


class Event(msgspec.Struct, omit_defaults=True):
    """A start, a step or an ending. `version` is the policy version that it made, or that made it."""

    kind: Kind
    at: datetime
    version: int | None = None
    percent: float = 0
    author: str = ""
    guard: str = ""
    control: float = 0
    candidate: float = 0
    # The guards that had no data.
    blind: list[str] = []


def events_of(rollout: Rollout) -> list[Event]:
    return msgspec.convert(rollout.events, list[Event])


def amount(measure: str, value: float) -> str:
    match measure:
        case "error_rate":
            return f"{value:.1%}"
        case "latency":
            return f"{value:,.0f} ms"
        case "cost":
            return f"${value:.6f}" if value < 0.01 else f"${value:,.4f}"
    return f"{value:.2f}"


def blind_guards(rollout: Rollout, evidence: Evidence) -> list[str]:
    return [measure for measure in rollout.plan.guards.given() if not compare(evidence, measure)]


def still_needed(rollout: Rollout, evidence: Evidence, now: datetime) -> tuple[int, float]:
    """The candidate's calls and the seconds that the step still lacks."""
    assert rollout.step_started_at
    seconds = rollout.plan.step_seconds - (now - rollout.step_started_at).total_seconds()
    return evidence.calls_lacking(rollout.percent, rollout.plan.min_calls), max(0.0, seconds)


def duration(seconds: float) -> Phrase:
    if seconds > 7200:
        return Phrase("{count:,} hours", count=round(seconds / 3600))
    if seconds > 90:
        return Phrase("{count} minutes", count=round(seconds / 60))
    return Phrase("{count} seconds", count=ceil(seconds)) if seconds > 1 else Phrase("1 second")


def why(rollout: Rollout, evidence: Evidence, now: datetime) -> Phrase:
    """The verdict so far, in one sentence."""
    if rollout.ended_at:
        return happened(rollout, events_of(rollout)[-1])
    if rollout.status == Rollout.Status.PENDING:
        return Phrase("It is in the draft, and starts when that is published.")
    calls, seconds = still_needed(rollout, evidence, now)
    needs = [duration(seconds)] if seconds else []
    if calls:
        needs.append(Phrase("{count:,} more candidate calls", count=calls) if calls > 1 else Phrase("1 more call"))
    following = rollout.next_percent
    move = Phrase("the step to {percent:g}%", percent=following) if following else Phrase("promotion")
    wait = Phrase("{move} needs {needs}", move=move, needs=_and(needs)) if needs else Phrase("{move} is due", move=move)
    state = Phrase("No guard is broken at {percent:g}%, and {wait}", percent=rollout.percent, wait=wait)
    if (unserved := evidence.arms["control"].uncompared) > evidence.arms["candidate"].calls:
        state = Phrase(
            "{state}; the new target had no fit or was out of service for {count:,} of the calls",
            state=state,
            count=unserved,
        )
    return _sentence(state, blind_guards(rollout, evidence))


def happened(rollout: Rollout, event: Event) -> Phrase:
    return _sentence(_clause(rollout, event), event.blind)


def headline(rollout: Rollout, event: Event) -> str:
    """For the policy's history and for alerts, where the rollout has to be named."""
    return f"{_name(rollout)}: {happened(rollout, event)}"


def proposal(rollout: Rollout, percent: float) -> str:
    """For the edit that adds the rollout, which may still have to be approved."""
    return f"{_name(rollout)}, starting at {percent:g}%."


def _name(rollout: Rollout) -> str:
    return f'Rollout of {"rule" if rollout.rule else "virtual model"} "{rollout.subject}"'


def _clause(rollout: Rollout, event: Event) -> Phrase:
    percent, author, version = event.percent, event.author, event.version
    match event.kind:
        case "started":
            return Phrase("It started at {percent:g}%", percent=percent)
        case "stepped":
            return Phrase("It went up to {percent:g}% with no guard broken", percent=percent)
        case "promoted":
            return Phrase("The new target was promoted, having passed every step with no guard broken")
        case "promoted_by_hand":
            return Phrase("The new target was promoted by {author}", author=author)
        case "rolled_back":
            return _breach(event, rollout.plan.guards.given()[event.guard])
        case "stopped_by_hand":
            return Phrase("It was stopped by {author}", author=author)
        case "edited":
            return Phrase("It stopped because the target was edited in version {version}", version=version)
        case "deleted":
            return Phrase(
                'It stopped because "{name}" was deleted in version {version}', name=rollout.subject, version=version
            )
        case "model_deleted":
            return Phrase("It stopped because version {version} deleted a model of the new target", version=version)
        case "undone":
            return Phrase("It stopped because version {version} is a rollback to before its start", version=version)
    return Phrase("It never started, since it was taken out of the draft")


def tolerance(measure: str, value: float) -> Phrase:
    if measure == "error_rate":
        return Phrase("{points:g} points more", points=value * 100)
    if measure == "score":
        return Phrase("{value:g} less", value=value)
    return Phrase("{percent:g}% more", percent=value * 100)


def _breach(event: Event, tolerated: float) -> Phrase:
    return Phrase(
        "It was rolled back at {percent:g}%, since the candidate's {measure} was {candidate} against the control's "
        "{control}, and the {guard} guard tolerates {tolerated}",
        percent=event.percent,
        measure=MEASURE_NAMES[event.guard],
        candidate=amount(event.guard, event.candidate),
        control=amount(event.guard, event.control),
        guard=event.guard,
        tolerated=tolerance(event.guard, tolerated),
    )


def _and(parts: list[Phrase]) -> Phrase:
    return reduce(lambda first, second: Phrase("{first} and {second}", first=first, second=second), parts)


def _sentence(clause: Phrase, blind: list[str]) -> Phrase:
    if not blind:
        return Phrase("{clause}.", clause=clause)
    names = _and([MEASURE_NAMES[each] for each in blind])
    return Phrase("{clause}; there is no data to compare on {names}.", clause=clause, names=names)
