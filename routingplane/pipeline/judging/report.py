"""What a project's judge has done lately, for the API and the admin."""

import statistics
from collections import defaultdict
from datetime import datetime, timedelta

import msgspec

from billing import balances
from routingplane.audit.models import Result
from routingplane.audit.retention import midnight
from routingplane.pipeline.judging.settings import cap_of
from trials.judge import counts

DAYS = 14
# The newest scores that are read, so that the report costs the same under any amount of traffic.
MOST_SCORES = 20_000
GOOD = 0.5


class Outcomes(msgspec.Struct):
    """`skipped` has a count for each reason."""

    done: int
    skipped: dict[str, int]


class Agreement(msgspec.Struct):
    """The judge's scores beside people's feedback, over the `answers` that have both. A good score is 0.5 or more.

    `same_side` is the share that both call good or both call bad, and `by_chance` what that would be if the two were
    unrelated. `bias` is the mean of the judge's score less the person's.
    """

    answers: int
    same_side: float
    by_chance: float
    bias: float
    correlation: float | None


def _first_day(now: datetime) -> datetime:
    return midnight(now.date() - timedelta(DAYS - 1))


def outcomes(project: str, step: str, now: datetime) -> Outcomes:
    numbers = counts.since(_first_day(now).date(), project, step)
    return Outcomes(numbers.pop(counts.DONE, 0), numbers)


def spend(project: str, now: datetime) -> balances.Standing | None:
    return balances.standing(cap, None, now) if (cap := cap_of(project)) else None


def scores(project: str, now: datetime) -> tuple[dict[str, list[float]], Agreement | None]:
    """The judge's scores by the item that answered, and how they agree with people's."""
    judged = Result.objects.filter(project=project, judge_score__isnull=False, period_at__gte=_first_day(now))
    by_item, both = defaultdict(list), []
    for item, model, person in judged.order_by("-period_at").values_list("item", "judge_score", "score")[:MOST_SCORES]:
        assert model is not None
        by_item[item].append(model)
        if person is not None:
            both.append((model, person))
    return dict(sorted(by_item.items())), agreement(both) if both else None


def agreement(pairs: list[tuple[float, float]]) -> Agreement:
    """Each pair is the judge's score and a person's."""
    models, people = zip(*pairs, strict=True)
    model_good, person_good = (statistics.fmean(score >= GOOD for score in each) for each in (models, people))
    varied = len(set(models)) > 1 and len(set(people)) > 1
    return Agreement(
        len(pairs),
        round(statistics.fmean((model >= GOOD) == (person >= GOOD) for model, person in pairs), 4),
        round(model_good * person_good + (1 - model_good) * (1 - person_good), 4),
        round(statistics.fmean(models) - statistics.fmean(people), 4),
        round(statistics.correlation(models, people), 4) if varied else None,
    )
