"""Write the judge's scores, examples and counts. A process writes about once a second, in one transaction."""

from collections import Counter
from dataclasses import dataclass, field

from routingplane.audit.models import Result
from routingplane.audit.record import Record
from routingplane.core import database
from routingplane.pipeline.escalating import scores_by_model
from rules import snapshot
from rules.engine.pricing import Tokens, rounded
from rules.engine.vocabulary import AUTO
from rules.learning import examples, training
from rules.learning.scoring import FORMAT
from trials.judge import counts
from trials.judge.counts import Counted
from trials.judge.judges import Settings
from trials.judge.models import Example, Judge

Scored = tuple[Record, float]


@dataclass
class Batch:
    """Each of `scores` is a decision, its score, and the item that gave the score."""

    scores: list[tuple[Record, float, str]] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    counts: Counter[Counted] = field(default_factory=Counter)

    def __bool__(self) -> bool:
        return bool(self.scores or self.examples or self.counts)

    def add(self, other: "Batch") -> None:
        self.scores += other.scores
        self.examples += other.examples
        self.counts += other.counts


def example_of(judge: Settings, prompt: str, served: Scored, other: Scored, *, strong_served: bool) -> Example:
    """Of the prompt, only the features are kept."""
    record, decision = served[0], served[0].decision
    weak, strong = (other, served) if strong_served else (served, other)
    (reduced,) = training.reduce([examples.Example(prompt, weak[1], strong[1])])
    asked = decision.requested.item if decision.requested and decision.routed and not decision.rule else ""
    return Example(
        decision_id=record.id,
        project=judge.project,
        user_id=record.request.user_id or "",
        created_at=record.created_at,
        rule=decision.rule.id if decision.rule else "",
        virtual_model="" if asked == AUTO else asked,
        weak=judge.weak,
        strong=judge.strong,
        format=FORMAT,
        terms=reduced.terms,
        measures=reduced.measures,
        weak_score=reduced.weak,
        strong_score=reduced.strong,
        weak_cost=_list_cost(weak[0]),
        strong_cost=_list_cost(strong[0]),
        strong_served=strong_served,
    )


def _list_cost(record: Record) -> int:
    """With no cache, since only the model that served could have had one."""
    assert record.settlement
    call = record.settlement.call
    model, tokens = snapshot.live.get().items.get(call.item), call.tokens or Tokens()
    return rounded(model.price.estimate(tokens.input, tokens.output)) if model and model.price else 0


@database.required()
@database.brief()
def write(batch: Batch) -> None:
    if batch.scores:
        scores_by_model(batch.scores)
    if batch.examples:
        Example.objects.bulk_create(_still_wanted(batch.examples), ignore_conflicts=True)
    counts.add(batch.counts)


def _still_wanted(made: list[Example]) -> list[Example]:
    """While an example was being made, its user may have been erased, or its project may have stopped learning."""
    judges = Judge.objects.filter(project__in={each.project for each in made}).exclude(weak="")
    learning = set(judges.order_by("project").select_for_update().values_list("project", flat=True))
    decisions = Result.objects.filter(id__in=[each.decision_id for each in made]).order_by("id")
    users = dict(decisions.select_for_update().values_list("id", "user_id"))
    return [each for each in made if each.project in learning and users.get(each.decision_id) == each.user_id]
