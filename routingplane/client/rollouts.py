"""Rollouts: `client.rollouts`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack

import msgspec

from routingplane.client.management import _Routes
from routingplane.client.management_shapes import Page
from routingplane.client.transport import path

RolloutStatus = Literal["pending", "running", "promoted", "rolled_back", "stopped"]


class Guards(TypedDict, total=False):
    error_rate: float
    score: float
    latency: float
    cost: float


class RolloutFields(TypedDict, total=False):
    rule: str
    virtual_model: str
    steps: list[float]
    step_seconds: int
    min_calls: int
    guards: Guards


class Interval(msgspec.Struct, frozen=True):
    mean: float
    low: float
    high: float
    calls: int


class Arm(msgspec.Struct, frozen=True):
    calls: int
    errors: int
    users: int
    uncompared: int
    error_rate: Interval | None
    score: Interval | None
    latency: Interval | None
    cost: Interval | None


class Arms(msgspec.Struct, frozen=True):
    control: Arm
    candidate: Arm


class Event(msgspec.Struct, frozen=True):
    at: datetime
    policy_version: int | None
    why: str


class Rollout(msgspec.Struct, frozen=True):
    id: str
    status: RolloutStatus
    percent: float
    why: str
    arms: Arms
    rule: str | None
    virtual_model: str | None
    target: dict[str, Any]
    steps: list[float]
    step_seconds: int
    min_calls: int
    guards: Guards
    author: str
    created_at: datetime
    step_started_at: datetime | None
    ended_at: datetime | None
    events: list[Event]


class Rollouts(_Routes):
    """Reading needs an analyst key, and the rest an operator key."""

    def start(self, target: dict[str, Any], **fields: Unpack[RolloutFields]) -> Rollout:
        """Give either `rule` or `virtual_model`. `target` is written as in a policy document."""
        return self._call("/rollouts", {"target": target, **fields}, Rollout, repeatable=False)

    def get(self, rollout_id: str) -> Rollout:
        return self._call(path("rollouts", rollout_id), None, Rollout)

    def list(
        self, *, status: RolloutStatus | None = None, rule: str | None = None, virtual_model: str | None = None
    ) -> Iterator[Rollout]:
        """Newest first."""
        return self._pages("/rollouts", Page[Rollout], status=status, rule=rule, virtual_model=virtual_model)

    def stop(self, rollout_id: str) -> Rollout:
        return self._call(path("rollouts", rollout_id, "stop"), {}, Rollout)

    def promote(self, rollout_id: str) -> Rollout:
        return self._call(path("rollouts", rollout_id, "promote"), {}, Rollout)
