"""Whatever happens in whatever order, every wallet equals its entries, and a plain count of the same history."""

from collections import Counter
from datetime import timedelta
from random import Random

import pytest
from django.db.models import Sum

from billing import wallets
from billing.corrections import Terms
from billing.models import Entry, Grant
from routingplane.pipeline import repricing
from rules.engine.document import Rates
from tests.billing import world as sample

USERS = ("ann", "bob")
NANOS_A_TOKEN = 2 * 10**6


class History:
    def __init__(self, seed):
        self.draw, self.now = Random(seed), sample.NOW
        self.granted, self.asked = Counter(), []
        # By decision: the tokens that were reported, and the rate that a repricing gave it.
        self.used, self.rates = {}, {}

    def grant(self):
        credits, user = self.draw.randint(1, 9), self.draw.choice(USERS)
        lasts = self.draw.choice([None, sample.MINUTE * 5, sample.HOUR, sample.DAY])
        sample.grant(credits, user, self.now, expires_at=lasts and self.now + lasts)
        self.granted[user] += credits * 10**9

    def take_back(self):
        sample.grant(-1, user := self.draw.choice(USERS), self.now)
        self.granted[user] -= 10**9

    def ask(self):
        user = self.draw.choice(USERS)
        self.asked.append(record := sample.ask(self.draw.randint(1, 2000) / 1000, self.now, user_id=user))
        if record.status == "run":
            assert wallets.contents("default", user, self.now).available >= 0

    def settle(self):
        if record := self._pick(lambda each: each.has_run and each.status in ("run", "expired")):
            self.used[record.id] = self.draw.randint(1, 2500)
            sample.settle(record, self.used[record.id] / 1000, self.now)

    def cancel(self):
        if record := self._pick(lambda each: each.status in ("run", "paused")):
            sample.cancel(record, self.now)

    def wait(self):
        self.now += timedelta(minutes=self.draw.choice([0, 7, 70, 1500]))
        sample.turn(self.now)

    def reprice(self):
        rate = self.draw.randint(1, 3000)
        terms = Terms("dollar", sample.NOW.date(), self.now.date(), credits=Rates(rate, rate))
        repricing.reprice(terms, self.now, "tests", "A reason", self.now)
        for record in map(sample.found, self.asked):
            if record.has_run and record.status in ("settled", "expired"):
                self.rates[record.id] = rate * 1000
            elif record.has_run:
                # It keeps the old rate if it settles in time. To keep the count plain, it ends here.
                sample.cancel(record, self.now)

    def _pick(self, wanted):
        records = [each for each in map(sample.found, self.asked) if wanted(each)]
        return records and self.draw.choice(records)

    def check(self):
        wallets.lapse_due(self.now)
        assert sample.differences() == []
        billed, held = Counter(), Counter()
        for record in map(sample.found, self.asked):
            user, size = record.request.user_id, record.request.input_tokens
            if record.status == "run":
                held[user] += size * NANOS_A_TOKEN
            elif record.has_run and record.status != "cancelled":
                billed[user] += self.used.get(record.id, size) * self.rates.get(record.id, NANOS_A_TOKEN)
        for user in USERS:
            entries, found = Entry.objects.filter(user_id=user), wallets.contents("default", user, self.now)
            assert found[:2] == (total(entries, "wallet"), total(entries, "held_credits"))
            lapsed = -total(entries.filter(kind="lapse"), "wallet")
            assert found[:2] == (self.granted[user] - billed[user] - lapsed, held[user])
        for grant in Grant.objects.filter(credits__gt=0):
            lapsed = -total(Entry.objects.filter(decision_id=f"grant-{grant.pk}", kind="lapse"), "wallet")
            assert 0 <= lapsed <= (grant.credits if grant.expires_at and grant.expires_at <= self.now else 0)


def total(entries, column):
    return entries.aggregate(total=Sum(column, default=0))["total"]


@pytest.mark.parametrize("seed", range(3))
def test_every_wallet_equals_its_entries_after_every_step(world, seed):
    sample.project(prepaid=True)
    history = History(seed)
    steps = {"grant": 4, "take_back": 1, "ask": 6, "settle": 4, "cancel": 1, "wait": 3, "reprice": 1}
    for step in history.draw.choices(list(steps), list(steps.values()), k=50):
        history.now += timedelta(seconds=1)
        getattr(history, step)()
        history.check()
    assert {"grant", "lapse", "charge", "hold"} <= set(Entry.objects.values_list("kind", flat=True))
