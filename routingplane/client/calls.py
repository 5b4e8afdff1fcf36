"""The client, and one call's way from decision to settlement."""

import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from typing import Any, Unpack

from routingplane.client.errors import NotRunnable, RoutingplaneError, StillPaused
from routingplane.client.judge import Judge
from routingplane.client.management import Budgets, Keys, Projects, Wallets
from routingplane.client.management_shapes import Model, Page, Spend
from routingplane.client.rollouts import Rollouts
from routingplane.client.shapes import Attempt, Choice, Decision, Outcome, RouteFields, Settlement
from routingplane.client.transport import Transport, path, with_query


class Client:
    """Safe to share between threads."""

    def __init__(self, base_url: str, key: str, *, timeout: float = 10, retries: int = 3) -> None:
        self._transport = Transport(base_url, key, timeout, retries)
        self.keys = Keys(self._transport)
        self.projects = Projects(self._transport)
        self.budgets = Budgets(self._transport)
        self.wallets = Wallets(self._transport)
        self.rollouts = Rollouts(self._transport)
        self.judge = Judge(self._transport)

    def models(self) -> list[Model]:
        """Those that this key may ask for."""
        return self._transport.call("/models", None, Page[Model]).data

    def spend(
        self, group_by: str, *, since: date | None = None, until: date | None = None, project: str | None = None
    ) -> list[Spend]:
        """Dearest first, by project, user, key, item, requested, day or metadata.NAME. `until` is not included."""
        span = {"since": since and since.isoformat(), "until": until and until.isoformat()}
        address = with_query("/spend", group_by=group_by, project=project, **span)
        return self._transport.call(address, None, Page[Spend]).data

    def decisions(
        self,
        *,
        project: str | None = None,
        user_id: str | None = None,
        key: str | None = None,
        rollout: str | None = None,
        status: str | None = None,
        since: date | None = None,
        until: date | None = None,
    ) -> Iterator[Decision]:
        """Newest first. `key` is a key's id."""
        span = {"since": since and since.isoformat(), "until": until and until.isoformat()}
        filters = {"project": project, "user_id": user_id, "key": key, "rollout": rollout, "status": status, **span}
        return self._transport.pages("/decisions", Page[Decision], **filters)

    def route(self, **fields: Unpack[RouteFields]) -> Decision:
        """The decision, whether it is to run, paused or rejected."""
        # Without an id, asking again after a lost answer could hold the money twice.
        repeatable = bool(fields.get("action_result_id") or fields.get("dry_run"))
        return self._transport.call("/route", fields, Decision, repeatable=repeatable)

    def decision(self, decision_id: str) -> Decision:
        return self._transport.call(path("decisions", decision_id), None, Decision)

    def wait(self, decision: Decision, seconds: float) -> Decision:
        """The decision once it is no longer paused, or as it stands after `seconds`."""
        deadline, pause = time.monotonic() + seconds, 0.1
        while decision.status == "paused" and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(pause, left))
            pause = min(pause * 2, 5)
            decision = self.decision(decision.id)
        return decision

    def report(
        self,
        decision_id: str,
        usage: Any = None,
        *,
        item: str | None = None,
        outcome: Outcome = "ok",
        latency_ms: int | None = None,
        attempts: Sequence[Attempt] = (),
    ) -> Settlement:
        """`usage` is the provider's usage object as it came: a dict, or its SDK's own type."""
        body = {"usage": usage, "item": item, "outcome": outcome, "latency_ms": latency_ms, "attempts": list(attempts)}
        given = {name: value for name, value in body.items() if value is not None}
        return self._transport.call(path("decisions", decision_id, "usage"), given, Settlement)

    def cancel(self, decision_id: str) -> None:
        self._transport.call(path("decisions", decision_id, "cancel"), {}, dict)

    def feedback(self, decision_id: str, score: float) -> None:
        self._transport.call(path("decisions", decision_id, "feedback"), {"score": score}, dict)

    def escalate(self, decision_id: str) -> Decision:
        """A new decision on a stronger model, for `running`."""
        return self._transport.call(path("decisions", decision_id, "escalate"), {}, Decision, repeatable=False)

    @contextmanager
    def run(self, *, patience: float = 60, **fields: Unpack[RouteFields]) -> Iterator["Call"]:
        """Route, and wait up to `patience` seconds while paused. An exception before the report cancels."""
        with self.running(self.route(**fields), patience=patience) as call:
            yield call

    @contextmanager
    def running(self, decision: Decision, *, patience: float = 60) -> Iterator["Call"]:
        """As `run`, for a decision that is already made."""
        call = None
        try:
            decision = self.wait(decision, patience)
            if decision.status != "run" or decision.selected is None:
                raise (StillPaused if decision.status == "paused" else NotRunnable)(decision)
            call = Call(self, decision, decision.selected)
            yield call
        except BaseException:
            # After a report, even one that did not arrive, the provider has been paid: the hold must stand.
            if decision.status in ("run", "paused") and not (call and call.reported):
                with suppress(RoutingplaneError):
                    self.cancel(decision.id)
            raise
        if not call.reported:
            warnings.warn(f"No usage was reported for {decision.id}, so it will expire.", stacklevel=3)


class Call:
    """A decision that may run. `selected` is the model to call."""

    def __init__(self, client: Client, decision: Decision, selected: Choice) -> None:
        self.decision, self.selected = decision, selected
        self.reported = False
        self._client = client
        self._started = time.monotonic()

    def report(
        self, usage: Any = None, *, item: str | None = None, outcome: Outcome = "ok", attempts: Sequence[Attempt] = ()
    ) -> Settlement:
        self.reported = True
        latency_ms = round((time.monotonic() - self._started) * 1000)
        return self._client.report(
            self.decision.id, usage, item=item, outcome=outcome, latency_ms=latency_ms, attempts=attempts
        )
