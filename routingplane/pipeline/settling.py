"""settle(): what a decision really cost, booked once."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
from django.utils.translation import gettext_noop
from msgspec import Meta

from billing.corrections import NOT_REPRICED, Repriced, repriced_rates
from billing.ledger import Line
from billing.usage import read_usage
from routingplane.audit import metrics, tracing
from routingplane.audit.record import Call, Record, Settlement
from routingplane.audit.warmth import left_in_cache
from routingplane.core import threads
from routingplane.core.errors import Conflict, Invalid
from routingplane.pipeline import aftermath
from routingplane.pipeline.transitions import advanced, cannot, commit, move
from rules import snapshot
from rules.catalog import health
from rules.catalog.service import service
from rules.engine.document import to_plain
from rules.engine.policy import Policy
from rules.engine.pricing import Exact, Tariff, Tokens, rounded, rounded_up_to_whole
from rules.engine.vocabulary import CATEGORIES, Count, Id

MAX_ATTEMPTS = 100
Outcome = Literal["ok", "error", "rate_limited"]
_NO_TOKENS = Tokens()


class Attempt(msgspec.Struct, forbid_unknown_fields=True):
    """A failed try. Its usage adds to the cost, but not to the credits."""

    item: Id | None = None
    outcome: Outcome = "error"
    usage: dict[str, Any] | None = None
    latency_ms: Count | None = None


class Report(msgspec.Struct, forbid_unknown_fields=True):
    """`usage` is the provider's usage object as it came. `item` names the fallback that served, if one did."""

    usage: dict[str, Any] | None = None
    item: Id | None = None
    outcome: Outcome = "ok"
    latency_ms: Count | None = None
    attempts: Annotated[list[Attempt], Meta(max_length=MAX_ATTEMPTS)] = []


async def report(record: Record, given: Report, now: datetime | None = None, *, bound_to: str | None = None) -> Record:
    """Settle on a service's report. That of a key which is `bound_to` a project cools an item only for the project."""
    if given.outcome == "ok" and given.usage is None:
        raise Invalid('`usage` is required where `outcome` is "ok".', "usage")
    _check_can_settle(record)
    policy = await snapshot.fetch(record.policy_version)
    attempts = [_call(record, policy, each, f"attempts[{n}].") for n, each in enumerate(given.attempts)]
    call = _call(record, policy, given, "")
    settled = await settle(record, call, attempts, now=now)
    # A backdated report says nothing about an item's health today.
    recent = not record.settlement and (now is None or datetime.now(UTC) - now < health.MEMORY)
    if recent and (attempts or call.outcome != "ok" or call.item in service.get().ailing_in(bound_to)):
        await threads.run(_tell_health, [*attempts, call], record, bound_to)
    return settled


def _tell_health(calls: list[Call], record: Record, bound_to: str | None) -> None:
    user = record.request.user_id
    caller = f"{record.project}\0{user}" if user else record.project
    for call in calls:
        if call.outcome == "ok":
            health.succeeded(call.item, bound_to)
        elif call.outcome == "rate_limited":
            health.failed(call.item, "limit", gettext_noop("a service reported a rate limit"), caller, project=bound_to)
        else:
            health.failed(
                call.item,
                "doubt" if user else "hearsay",
                gettext_noop("a service reported an error"),
                caller,
                project=bound_to,
            )


def _call(record: Record, policy: Policy, given: Report | Attempt, place: str) -> Call:
    assert record.decision.selected
    choices = (record.decision.selected, *record.decision.fallbacks)
    offered = [each.item for each in choices]
    if (item := given.item or offered[0]) not in offered:
        same_model = [each.item for each in choices if each.model == item]
        item = same_model[0] if len(same_model) == 1 else item
    if item not in offered:
        raise Invalid(f'"{item}" is not among the items of this decision: {", ".join(offered[:10])}.', f"{place}item")
    tokens = None
    try:
        if given.usage or (given.usage is not None and given.outcome == "ok"):
            tokens = read_usage(given.usage, f"{place}usage")
    except Invalid:
        # Image, video and audio providers report in units of their own, or not at all.
        model = policy.items[item]
        if record.request.scene not in CATEGORIES or any(_counts_tokens(each) for each in (model.price, model.credits)):
            raise
    return Call(item, given.outcome, tokens, given.latency_ms)


def _counts_tokens(tariff: Tariff | None) -> bool:
    return bool(tariff and (tariff.rates.input is not None or tariff.rates.output is not None))


def _check_can_settle(record: Record) -> None:
    if not record.has_run or record.status == "cancelled":
        raise cannot(record, "settled")


async def settle(
    record: Record,
    call: Call,
    attempts: list[Call] | None = None,
    *,
    estimated: bool = False,
    ended: bool = False,
    now: datetime | None = None,
) -> Record:
    """Book `call`, and the failed `attempts` before it, and free the hold. The same report again changes nothing.

    `ended` means that its aftermath has been seen to already.
    """
    moment, tries = now or datetime.now(UTC), attempts or []

    async def step(record: Record) -> Record:
        _check_can_settle(record)
        if earlier := record.settlement:
            if _gist([*earlier.attempts, earlier.call]) != _gist([*tries, call]):
                raise Conflict("This decision was settled with a different report.", "usage", code="already_settled")
            return record
        assert record.decision.requested
        billed_as = record.decision.requested.item
        policy, repriced = await snapshot.fetch(record.policy_version), NOT_REPRICED
        if record.status == "expired":
            items = {billed_as, *(each.item for each in (*tries, call))}
            repriced = await threads.run(repriced_rates, items, record.period_at)
        *failed, charge = _price(policy, repriced, tries, call, billed_as)
        if record.facts.judging:
            charge.credits = None
            charge.detail.pop("credits", None)
            charge.detail["judging"] = record.facts.judging
        charge.held, charge.held_credits = -(record.held or 0), -record.held_credits
        if estimated:
            charge.detail["estimated"] = True
        if left := left_in_cache(record, call.item):
            charge.detail["left_cached"] = left
        spent = sum(line.cost or 0 for line in failed)
        cost = None if charge.cost is None else charge.cost + spent
        settlement = Settlement(call, billed_as, cost, charge.credits, moment, tries, estimated, spent)
        settled = advanced(record, status="settled", held=None, charged=None, settlement=settlement)
        settled.held_credits, settled.charged_credits = 0, None
        await commit(settled, [*_reversal(record), *failed, charge], moment)
        metrics.settled(settled, settlement)
        tracing.settled(settled)
        if not ended:
            await aftermath.ended(settled, policy, [*tries, call])
        return settled

    return await move(record, step)


def _gist(calls: list[Call]) -> list[tuple[str, str, Tokens]]:
    return [(each.item, each.outcome, each.tokens or _NO_TOKENS) for each in calls]


def _reversal(record: Record) -> list[Line]:
    if record.charged is None or not record.choice:
        return []
    line = Line("reversal", cost=-record.charged, item=record.choice.item, policy_version=record.policy_version)
    if record.charged_credits is not None and record.decision.requested:
        line.credits, line.billed_as = -record.charged_credits, record.decision.requested.item
    return [line]


def _price(policy: Policy, repriced: Repriced, attempts: list[Call], call: Call, billed_as: str) -> list[Line]:
    """A line for each try. Each costs the step in the rounded running total, so the whole is rounded once."""
    lines: list[Line] = []
    total: Exact = 0
    for each in (*attempts, call):
        price, cost = repriced.prices.get(each.item) or policy.items[each.item].price, None
        served = each.outcome == "ok"
        detail: dict[str, Any] = {"tokens": each.tokens or _NO_TOKENS, "outcome": each.outcome}
        if price:
            before, total = total, total + price.charge(detail["tokens"], served=served)
            cost, detail["price"] = rounded(total) - rounded(before), to_plain(price.rates)
        lines.append(Line("attempt", cost=cost, item=each.item, policy_version=policy.version, detail=detail))
    charge = lines[-1]
    charge.kind, charge.billed_as = "charge", billed_as
    if rate := repriced.credits.get(billed_as) or policy.credit_rate(billed_as, call.item):
        round_off = rounded_up_to_whole if policy.document.billing.round_credits_up else rounded
        charge.credits = round_off(rate.charge(call.tokens or _NO_TOKENS, served=call.outcome == "ok"))
        charge.detail["credits"] = to_plain(rate.rates)
    return lines
