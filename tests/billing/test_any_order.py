"""Whatever happens in whatever order, the ledger, the balances and a plain model of the money agree."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import pytest
from django.db import transaction
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from billing import balances, projects
from billing.corrections import Terms
from billing.models import Budget
from routingplane.audit.record import Record
from routingplane.core.errors import Conflict
from routingplane.pipeline import raising, repricing
from rules.engine.document import Rates
from tests.billing import world as sample

USERS = ("ann", "bob")
SIZES = st.integers(1, 4000)
NANOS_A_TOKEN = 10**6


@dataclass
class Work:
    record: Record
    size: int
    status: str
    at: datetime
    used: int = 0
    rate: int = NANOS_A_TOKEN
    has_run: bool = False

    def money(self):
        return self.used * self.rate, self.size * NANOS_A_TOKEN if self.status == "run" else 0


class Books(RuleBasedStateMachine):
    asked = Bundle("asked")

    def __init__(self):
        super().__init__()
        self.undo = transaction.atomic()
        self.undo.__enter__()
        self.now, self.work, self.repricings = sample.NOW, [], []
        sample.budget(6, "daily", period="day", timezone="America/New_York")
        sample.budget(5, "each", period="week", per_user=True)

    def teardown(self):
        transaction.set_rollback(True)
        self.undo.__exit__(None, None, None)

    def limits(self):
        return [projects.Limit(each) for each in Budget.objects.all()]

    def expected(self, limit, user, at):
        starts, ends = limit.span(at)
        own = [each for each in self.work if not limit.per_user or each.record.request.user_id == user]
        amounts = [each.money() for each in own if starts <= each.at < ends]
        return sum(spent for spent, _ in amounts), sum(held for _, held in amounts)

    def fits(self, size, user):
        needed = size * NANOS_A_TOKEN
        return all(sum(self.expected(each, user, self.now)) + needed <= each.cap for each in self.limits())

    def start(self, work):
        work.status, work.at, work.has_run = "run", self.now, True

    def tick(self):
        self.now += timedelta(seconds=1)
        return self.now

    @rule(target=asked, size=SIZES, user=st.sampled_from(USERS))
    def hold(self, size, user):
        work = Work(sample.ask(size / 1000, self.tick(), user_id=user), size, "paused", self.now)
        # Paused work has the first claim on room. Which of it keeps a newcomer out is tested with the scopes.
        queued = work.record.status == "paused" and any(each.status == "paused" for each in self.work)
        if self.fits(size, user) and not queued:
            self.start(work)
        self.work.append(work)
        return work

    @rule(work=asked, used=SIZES)
    def settle(self, work, used):
        if work.has_run and work.status != "cancelled" and (work.status != "settled" or used == work.used):
            sample.settle(work.record, used / 1000, self.tick())
            if work.status != "settled":
                late = work.status == "expired"
                since = [rate for day, at, rate in self.repricings if late and day == work.at.date() and at >= work.at]
                work.status, work.used, work.rate = "settled", used, [NANOS_A_TOKEN, *since][-1]
        else:
            with pytest.raises(Conflict):
                sample.settle(work.record, used / 1000, self.tick())

    @rule(work=asked)
    def cancel(self, work):
        if work.status in ("settled", "expired"):
            with pytest.raises(Conflict):
                sample.cancel(work.record, self.tick())
        else:
            sample.cancel(work.record, self.tick())
            work.status = "cancelled"

    @rule(hours=st.sampled_from([0, 2, 20, 170]))
    def expire_and_resume(self, hours):
        self.now += timedelta(hours=hours)
        sample.turn(self.tick())
        for work in self.work:
            if work.status == "run" and self.now >= work.at + sample.HOUR:
                work.status, work.used = "expired", work.size
            elif work.status == "paused" and self.now >= work.at + 7 * sample.DAY:
                work.status = "expired"
        for work in self.work:
            if work.status == "paused" and self.fits(work.size, work.record.request.user_id):
                self.start(work)

    @rule(cap=st.integers(0, 20), period=st.sampled_from(["total", "day", "month"]), per_user=st.booleans())
    def set_a_cap(self, cap, period, per_user):
        sample.budget(cap, "daily", period=period, per_user=per_user)

    @rule(work=asked)
    def raise_the_cap_for(self, work):
        if work.status == "paused":
            raising.make_room(sample.found(work.record), "tests", self.tick())
            self.start(work)
            assert self.fits(0, work.record.request.user_id)

    @rule(work=asked, price=st.integers(0, 3000))
    def reprice_the_day_of(self, work, price):
        day, now = work.at.date(), self.tick()
        if repricing.reprice(Terms("dollar", day, day, Rates(price, price)), now, "tests", "A reason", now):
            self.repricings.append((day, now, price * 1000))
        for each in self.work:
            if each.at.date() == day and each.used:
                each.rate = price * 1000

    @invariant()
    def everything_agrees(self):
        assert sample.differences() == []
        assert sample.statuses(*(each.record for each in self.work)) == [each.status for each in self.work]
        for limit in self.limits():
            for at in {limit.span(each.at).starts for each in self.work}:
                for user in USERS:
                    assert balances.standing(limit, user, at)[1:3] == self.expected(limit, user, at)


def test_the_books_agree_after_every_step(world):
    rounds = settings(
        phases=[Phase.generate],
        max_examples=8,
        stateful_step_count=30,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(20270115)(Books), settings=rounds)
