"""A project's judge: `client.judge`."""

from decimal import Decimal
from typing import Any, Literal, TypedDict, Unpack

import msgspec

from routingplane.client.management import _Routes
from routingplane.client.management_shapes import Amount
from routingplane.client.transport import path


class Pair(TypedDict):
    weak: str
    strong: str


class JudgeFields(TypedDict, total=False):
    period: Literal["total", "day", "week", "month"]
    percent: float
    rubric: str
    learning: Pair | None


class Outcomes(msgspec.Struct, frozen=True):
    done: int
    skipped: dict[str, int]


class ItemScores(msgspec.Struct, frozen=True):
    item: str
    answers: int
    mean: float


class Agreement(msgspec.Struct, frozen=True):
    answers: int
    same_side: float
    by_chance: float
    bias: float
    correlation: float | None


class Source(msgspec.Struct, frozen=True):
    rule: str | None
    virtual_model: str | None
    examples: int


class Offer(msgspec.Struct, frozen=True):
    strong_share: float
    target: dict[str, Any]
    saving: float | None
    score_loss: float


class Training(msgspec.Struct, frozen=True):
    id: int
    status: str
    rule: str | None
    virtual_model: str | None
    error: str | None
    router: str | None
    apgr: float | None
    better_than_chance: bool | None
    offer: Offer | None


class JudgeReport(msgspec.Struct, frozen=True):
    project: str
    model: str
    percent: float
    rubric: str
    learning: Pair | None
    cap_usd: Decimal | None
    period: str | None
    spent_usd: Decimal | None
    scoring: Outcomes
    comparing: Outcomes
    scores: list[ItemScores]
    agreement: Agreement | None
    sources: list[Source]
    trainings: list[Training]


class _Deleted(msgspec.Struct):
    deleted: int


class Judge(_Routes):
    """Reading needs an analyst key, and the rest an operator key."""

    def put(self, project: str, model: str, cap_usd: Amount, **fields: Unpack[JudgeFields]) -> JudgeReport:
        """Turn the judge on or replace its settings whole: a field that is left out goes back to its default."""
        body = {"model": model, "cap_usd": cap_usd, **fields}
        return self._call(path("projects", project, "judge"), body, JudgeReport, method="PUT")

    def get(self, project: str) -> JudgeReport:
        return self._call(path("projects", project, "judge"), None, JudgeReport)

    def delete(self, project: str) -> None:
        self._call(path("projects", project, "judge"), None, dict, method="DELETE", repeatable=False)

    def train(self, project: str, *, rule: str | None = None, virtual_model: str | None = None) -> Training:
        """It returns at once. `get` lists the training until it has a router and an offer."""
        body = {"rule": rule, "virtual_model": virtual_model}
        return self._call(path("projects", project, "judge", "train"), body, Training, repeatable=False)

    def delete_examples(self, project: str) -> int:
        return self._call(path("projects", project, "judge", "examples"), None, _Deleted, method="DELETE").deleted
