"""Finds out what the engine needs to know about a request and its moment, and no more than the rules will read."""

from datetime import datetime

from msgspec.structs import replace

from billing.balances import standing
from billing.projects import Payer
from billing.scopes import Spender
from routingplane.access.caller import Caller
from routingplane.audit.observed import observed
from routingplane.core import database, threads
from routingplane.pipeline.spending import spender
from rules import preferences
from rules.catalog.service import service
from rules.engine.difficulty import read_prompt
from rules.engine.request import Facts, KeyName, Needs, Request
from rules.engine.virtual import Reads
from rules.snapshot import Snapshot

# Characters that take about half a millisecond. More are read in a thread, so as not to hold up the event loop.
_QUICK_TO_SEARCH, _QUICK_TO_RANK = 300_000, 20_000


def with_required_tags(request: Request, payer: Payer) -> Request:
    if not payer.required_tags:
        return request
    needs = request.needs or Needs()
    return replace(request, needs=replace(needs, tags=list(dict.fromkeys([*needs.tags, *payer.required_tags]))))


def note_caller(facts: Facts, caller: Caller | None) -> Facts:
    if caller:
        facts.key, facts.allowed_models = KeyName(caller.id, caller.name), caller.models or None
    return facts


async def note_moment(facts: Facts, request: Request, payer: Payer) -> Facts:
    """What bears on every request."""
    facts.budgeted = bool(payer.limits and payer.budgets_for(spender(request, facts)))
    facts.prepaid = payer.prepaid and not facts.judging
    facts.out_of_service = service.get().out_at(facts.now, request.project) or None
    if request.user_id:
        facts.preferences = await preferences.for_request(request.user_id, request.scene or "chat")
    return facts


async def note_for_rules(
    facts: Facts, policy: Snapshot, virtual: str, request: Request, payer: Payer, prompt: str | None
) -> None:
    """What bears on the virtual model that was asked for. Of the prompt, only the outcomes of tests on it are kept."""
    book = policy.reads(virtual, request.scene)
    if book.reads_budget and facts.budgeted:
        facts.budget_used = await threads.run(_fullest, payer, spender(request, facts), facts.now)
    if book.reads_latency:
        facts.latency_ms = observed.get().latency_ms or None
    if book.judges and request.agent:
        facts.escalation_rate = observed.get().escalation_rate.get(request.agent, 0.0)
    if prompt is None:
        return
    facts.had_prompt = True
    searched = len(prompt) * policy.patterns.passes if book.patterns else 0
    if searched > _QUICK_TO_SEARCH or (book.routers and len(prompt) > _QUICK_TO_RANK):
        await threads.run(_read, facts, policy, book, prompt)
    else:
        _read(facts, policy, book, prompt)


def _read(facts: Facts, policy: Snapshot, book: Reads, prompt: str) -> None:
    if book.patterns:
        facts.patterns = policy.patterns.matches(prompt)
    if book.judges:
        facts.signals = read_prompt(prompt)
    if book.routers:
        facts.ranks = {name: policy.scorers[name].rank(prompt) for name in book.routers}


def _fullest(payer: Payer, who: Spender, now: datetime) -> float:
    with database.required():
        return max(standing(limit, limit.holder(who), now).percent for limit in payer.budgets_for(who))
