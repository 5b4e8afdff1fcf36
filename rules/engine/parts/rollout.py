"""A rollout: a new target for a rule or a virtual model, which serves a growing share of its users."""

from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta, field

from routingplane.core.language import Phrase
from rules.engine.parts.base import Part
from rules.engine.parts.routing import Target
from rules.engine.vocabulary import Count, Id

MAX_STEPS = 20
Guard = Literal["error_rate", "score", "latency", "cost"]
Share = Annotated[int, Meta(gt=0, le=100)] | Annotated[float, Meta(gt=0, le=100)]
DEFAULT_GUARDS = {"error_rate": 0.02, "score": 0.05}


class Guards(Part):
    """The worsening that is tolerated: absolute for `error_rate` and `score`, and as a share for the other two."""

    error_rate: Annotated[float, Meta(ge=0, le=1)] | None = None
    score: Annotated[float, Meta(ge=0, le=1)] | None = None
    latency: Annotated[float, Meta(ge=0, le=1000)] | None = None
    cost: Annotated[float, Meta(ge=0, le=1000)] | None = None

    def given(self) -> dict[str, float]:
        return {name: value for name in self.__struct_fields__ if (value := getattr(self, name)) is not None}


class Plan(Part, kw_only=True):
    """Name either a `rule` or a `virtual_model`. `steps` are percentages of its users."""

    rule: Id | None = None
    virtual_model: Id | None = None
    target: Target
    steps: Annotated[list[Share], Meta(min_length=1, max_length=MAX_STEPS)] = field(default_factory=lambda: [5, 25, 50])
    step_seconds: Annotated[int, Meta(ge=0, le=366 * 86_400)] = 3600
    min_calls: Count = 200
    guards: Guards = field(default_factory=lambda: Guards(**DEFAULT_GUARDS))

    def __post_init__(self) -> None:
        if bool(self.rule) == bool(self.virtual_model):
            raise ValueError(Phrase("`rule` or `virtual_model` is required, and only one of them"))
        for share, following in pairwise(self.steps):
            if following <= share:
                raise ValueError(
                    Phrase(
                        "`steps` are out of order: each must be larger, but {following:g} follows {share:g}",
                        following=following,
                        share=share,
                    )
                )


class Rollout(Plan, kw_only=True):
    """A plan that is under way. `control` and `shadow` are as its rule or virtual model had them at the start."""

    id: Id
    percent: Share
    control: Target
    shadow: bool = False
