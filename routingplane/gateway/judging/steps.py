"""The two steps of a sample: its answer is scored, and then the other model of the pair is compared with it."""

from routingplane.gateway.judging import calls, results
from routingplane.gateway.judging.calls import Served, Skip
from routingplane.pipeline.judging.settings import cap_of
from routingplane.pipeline.judging.writing import example_of
from rules import snapshot
from trials.judge.judges import Settings, judges


async def score(judge: Settings, served: Served) -> float:
    _check_allowed(judge)
    if not served.record.settlement:
        raise Skip("failed")
    value, judged_by = await calls.score(judge, served, served.record)
    results.note_score(served.record, served.item, value, judged_by)
    return value


async def compare(judge: Settings, served: Served, value: float) -> None:
    """The judge sees each answer alone, so their order cannot sway it."""
    _check_allowed(judge)
    if not (side := _side(judge, served.item)) or served.record.facts.escalation:
        raise Skip("not_in_pair")
    # A hosted tool could act a second time, and stored state is at one provider only.
    if served.incoming.features:
        raise Skip("not_repeatable")
    wanted = judge.weak if side == judge.strong else judge.strong
    other = await calls.ask_again(served, wanted)
    if _side(judge, other.item) != wanted:
        raise Skip("failed")
    other_value, _ = await calls.score(judge, other, served.record)
    scored = (served.record, value), (other.record, other_value)
    results.note_example(example_of(judge, served.incoming.prompt, *scored, strong_served=side == judge.strong))


def _check_allowed(judge: Settings) -> None:
    if judge.project not in judges.get() or not cap_of(judge.project):
        raise Skip("no_cap")


def _side(judge: Settings, item: str) -> str | None:
    """The one of the pair that `item` is, or has the model id of."""
    pair, items = (judge.weak, judge.strong), snapshot.live.get().items
    if item in pair:
        return item
    twins = [each for each in pair if each in items and item in items and items[each].name == items[item].name]
    return twins[0] if len(twins) == 1 else None
