"""A policy and a judge for tests that run in this process, and samples that are put straight into the tables."""

from collections import Counter
from datetime import UTC, datetime

import msgspec
import pytest

from billing.models import Project
from routingplane.audit.record import Call
from routingplane.core.threads import run_inline
from routingplane.pipeline import settling
from routingplane.pipeline.judging import settings, writing
from routingplane.pipeline.routing import GatewayRequest, RouteRequest, route
from rules.engine.pricing import Tokens
from trials.judge.counts import DONE, SCORE, Counted
from trials.judge.judges import judges

PATH = "/v1/projects/default/judge"
TERMS = {"model": "critic", "cap_usd": "5", "learning": {"weak": "mini", "strong": "opus"}}


@pytest.fixture
def models(set_policy):
    prices = {"mini": 1, "opus": 10, "critic": 2}
    items = [{"id": name, "provider": "acme", "price": {"input": usd, "output": usd}} for name, usd in prices.items()]
    items[2]["tags"] = ["eu"]
    items += [{"id": "unpriced", "provider": "acme"}, {"id": "pool", "provider": "system", "target": {"model": "mini"}}]
    providers = [{"id": "acme", "base_url": "http://127.0.0.1:9/v1"}]
    set_policy(providers=providers, items=items, rules=[{"id": "everyone", "target": {"model": "opus"}}])


@pytest.fixture
def judge(models):
    return settings.save(Project.objects.get(id="default"), msgspec.convert(TERMS, settings.JudgeTerms), "ada")


def served(now=None, **request):
    record = run_inline(route(RouteRequest(**request), gateway=GatewayRequest(100), now=now)).record
    return run_inline(settling.settle(record, Call(record.decision.selected.item, "ok", Tokens(90, 10)), now=now))


def batch_of(examples, now=None, **request):
    """The strong model served each of them."""
    batch, other = writing.Batch(), served(model="mini")
    for prompt, weak, strong in examples:
        record = served(now, **request)
        batch.scores.append((record, strong, "critic"))
        scored = (record, strong), (other, weak)
        batch.examples.append(writing.example_of(judges.get()["default"], prompt, *scored, strong_served=True))
    batch.counts = Counter({Counted("default", datetime.now(UTC).date(), SCORE, DONE): len(examples)})
    return batch


def collect(examples, now=None, **request):
    writing.write(batch := batch_of(examples, now, **request))
    return [record for record, _, _ in batch.scores]
