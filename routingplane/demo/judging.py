"""A judge in the demo: made-up verdicts on a rule's answers, with the examples to train a router in one click."""

from datetime import datetime, timedelta
from random import Random

from django.db import transaction

from billing.models import Project
from routingplane.audit.record import Call, Record
from routingplane.core.threads import run_inline
from routingplane.demo.tenants import AUTHOR, Callers
from routingplane.pipeline import escalating, settling
from routingplane.pipeline.judging import settings, writing
from routingplane.pipeline.judging.settings import JudgeTerms, Pair
from routingplane.pipeline.routing import GatewayRequest, RouteRequest, route
from rules.engine.pricing import Tokens
from rules.engine.request import GatewayFacts
from trials.judge.counts import DONE, EXAMPLE, SCORE, Counted
from trials.judge.judges import Settings, judges

PROJECT, SAMPLES = "support", 60
# The rule "Key accounts get Haiku" serves this user.
_USER = "user-110"
_RUBRIC = "The answer solves the customer's problem, promises nothing that the policy does not allow, and is polite."
_EASY = ("Where is my order {}?", "Please resend invoice {}.", "How do I change the address on order {}?")
_HARD = (
    "Order {} was charged twice, then half refunded in another currency. What am I still owed, and why?",
    "If I cancel contract {} before the renewal but after the upgrade, which of the two prices applies?",
)
_GATEWAY = GatewayRequest(2048, GatewayFacts("chat"))


@transaction.atomic
def install(first: datetime, now: datetime, callers: Callers) -> None:
    terms = JudgeTerms("gpt-4.1-mini", "0.5", percent=20, rubric=_RUBRIC, learning=Pair("flash-lite", "haiku"))
    settings.save(Project.objects.get(id=PROJECT), terms, AUTHOR)
    judge, chance, batch = judges.fresh()[PROJECT], Random(0), writing.Batch()
    starts = first + timedelta(1)
    for number in range(SAMPLES):
        _sample(chance, judge, batch, starts + (now - starts) * (number / SAMPLES), callers)
    writing.write(batch)


def _sample(chance: Random, judge: Settings, batch: writing.Batch, now: datetime, callers: Callers) -> None:
    hard = chance.random() < 0.3
    prompt = chance.choice(_HARD if hard else _EASY).format(chance.randint(1000, 99_999))
    asked = RouteRequest(model="support", user_id=_USER, input_tokens=chance.randint(600, 1400))
    served = _settled(run_inline(route(asked, callers["help-desk"], gateway=_GATEWAY, now=now)).record, 250)
    if chance.random() < 0.06:
        batch.counts[Counted(PROJECT, now.date(), SCORE, chance.choice(["media", "overloaded"]))] += 1
        return
    other = _own_call(judge.weak, served, 250)
    for _ in (served, other):
        _own_call(judge.model, served, 30)
    strong, weak = chance.choice([0.4, 0.8, 0.9, 0.9, 0.9, 1, 1, 1]), chance.randint(*(1, 5) if hard else (8, 10)) / 10
    batch.scores.append((served, strong, judge.model))
    batch.examples.append(writing.example_of(judge, prompt, (served, strong), (other, weak), strong_served=True))
    batch.counts.update(Counted(PROJECT, now.date(), step, DONE) for step in (SCORE, EXAMPLE))
    if chance.random() < 0.8:
        escalating.score(served, float((strong >= 0.5) != (chance.random() < 0.08)))


def _own_call(model: str, about: Record, output: int) -> Record:
    asked = RouteRequest(model=model, project=PROJECT, input_tokens=about.request.input_tokens)
    return _settled(run_inline(route(asked, gateway=_GATEWAY, now=about.created_at, judging=about.id)).record, output)


def _settled(record: Record, output: int) -> Record:
    assert record.decision.selected
    call = Call(record.decision.selected.item, "ok", Tokens(record.request.input_tokens or 0, output), 400 + 6 * output)
    return run_inline(settling.settle(record, call, now=record.created_at))
