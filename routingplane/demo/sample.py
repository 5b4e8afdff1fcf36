"""The demo's installation: a policy with some history, projects and keys, two weeks of traffic and paused work."""

from datetime import UTC, datetime, timedelta
from importlib.resources import files

from django.db import transaction
from msgspec.structs import replace

from billing import balances, projects
from billing.projects import BudgetTerms
from billing.spend import rollup as spend
from routingplane.audit import rollups, writer
from routingplane.core import polling
from routingplane.core.threads import run_inline
from routingplane.demo import judging, rollouts, tenants
from routingplane.demo.conversations import hold_conversations
from routingplane.demo.tenants import AUTHOR
from routingplane.demo.traffic import send_day
from routingplane.pipeline.routing import RouteRequest, route
from rules import draft, publish, snapshot
from rules.catalog.models import Provider
from rules.engine.document import Document
from rules.engine.money import NANO, spell
from rules.files.policy_file import read_policy
from rules.models import Version

DAYS = 14
# The last hours of this day are given to the rollouts. It comes after the last change in `_HISTORY`.
_ROLLOUTS_DAY = 12
# By day: the note of a change, and the rules that it leaves out. Without "everyday-chat", chat falls back.
_HISTORY = {
    0: ("A first policy", {"agent-split", "mini-canary", "mistral-shadow"}),
    4: ("Try Flash beside Haiku for agents", {"mini-canary", "mistral-shadow"}),
    7: ("Send a fifth of chat users to GPT-4.1 mini", {"mistral-shadow"}),
    9: ("Tidy the chat rules", {"mistral-shadow", "everyday-chat"}),
    11: ("Bring back everyday chat, and watch what Mistral would cost for it", set()),
}


def install(provider_url: str) -> None:
    now = datetime.now(UTC)
    first = now - timedelta(DAYS)
    document = read_policy(files(__package__).joinpath("policy.yaml").read_bytes(), "policy.yaml")
    document.providers = [replace(each, base_url=provider_url) for each in document.providers]
    Version.objects.update(created_at=first)
    polling.start()
    # Keys name models, so the policy comes first.
    _publish(document, 0, first)
    callers = tenants.add(first)
    for day in range(DAYS):
        starts = first + timedelta(day)
        if day and day in _HISTORY:
            _publish(document, day, starts)
        ends = min(starts + timedelta(1), now - timedelta(minutes=1))
        if day == _ROLLOUTS_DAY:
            ends -= rollouts.SPAN
        with transaction.atomic():
            send_day(day, starts, ends, snapshot.live.get(), callers)
            hold_conversations(day, starts, ends, snapshot.live.get(), callers)
        if day == _ROLLOUTS_DAY:
            rollouts.run_rollouts(ends, callers)
    judging.install(first, now, callers)
    _pause_some_work(now)
    writer.drain()
    rollups.fold()
    spend.fold()


def move_provider(provider_url: str) -> None:
    """The simulated provider is part of the demo's own server, so it moves with the port."""
    with publish.editing(AUTHOR, "The demo moved to another port"):
        Provider.objects.filter(base_url__endswith="/simulated/v1").update(base_url=provider_url)


@transaction.atomic
def _publish(document: Document, day: int, moment: datetime) -> None:
    note, absent = _HISTORY[day]
    so_far = draft.checked(replace(document, rules=[rule for rule in document.rules if rule.id not in absent]))
    publish.lock_policy()
    draft.write(so_far)
    publish.publish(so_far, AUTHOR, note, now=moment)


def _pause_some_work(now: datetime) -> None:
    limit = projects.payers.fresh()["research"].limits[0]
    cap = (balances.standing(limit, None, now).spent // (NANO // 2) + 1) * (NANO // 2)
    projects.save_budget("research", "grant", BudgetTerms(spell(cap)), AUTHOR)
    asked = RouteRequest(project="research", model="opus", user_id="user-104", max_output_tokens=8000, task="reason")
    for size in (150_000, 90_000, 180_000):
        run_inline(route(replace(asked, input_tokens=size)))
    # This shopper has bought no credits yet.
    run_inline(route(RouteRequest(project="shop", model="support", user_id="user-204", input_tokens=3000)))
