"""The admin's page of each model's health, with a test of its connection."""

import asyncio
from datetime import datetime
from typing import Any, NamedTuple

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.debug import sensitive_variables

from routingplane.audit.observed import observed
from routingplane.core.load import Load
from routingplane.core.pages import page, render_page
from routingplane.gateway import probing
from routingplane.gateway.providers import transport
from routingplane.gateway.providers.failures import Failure
from routingplane.gateway.upstream import Upstream, upstream_of
from routingplane.pipeline import capacity
from rules import snapshot
from rules.catalog import health
from rules.catalog.models import Health
from rules.catalog.secrets import STATES, State, keyring
from rules.catalog.service import service
from rules.engine.document import Item, Provider
from rules.engine.fit import Model

PAGE_SIZE = 100
# The worst comes first.
_STATES = {
    "cooling": (_("Cooling down"), "bad"),
    "probation": (_("On probation"), "warn"),
    "failing": (_("Failing"), "warn"),
    "good": (_("In service"), "good"),
    "off": (_("Switched off"), ""),
    "disabled": (_("Disabled"), ""),
}
_CLOUDS = {"aws": "AWS", "google": "Google Cloud", "azure": "Entra"}


class Gauge(NamedTuple):
    used: int
    limit: int
    words: str

    @property
    def full(self) -> bool:
        return 0 < self.limit <= self.used


class Row(NamedTuple):
    model: Model
    state: str
    label: Any
    tone: str
    health: Health | None
    latency_ms: int | None
    connection: str
    connected: bool
    gauges: list[Gauge]

    @property
    def reason(self) -> str:
        return _in_words(self.health.reason) if self.health else ""


def _in_words(summary: str) -> str:
    """A failure's summary, which is stored in English, in the reader's language."""
    explanation, opening, status = summary.partition(" (HTTP ")
    return gettext(explanation) + opening + status


def _state(model: Model, found: Health | None, switched_off: frozenset[str], now: datetime) -> str:
    if not model.enabled:
        return "disabled"
    if model.id in switched_off:
        return "off"
    if found and found.cooling_until:
        return "cooling" if found.cooling_until > now else "probation"
    return "failing" if found else "good"


def _gauges(item: Item, load: Load | None) -> list[Gauge]:
    """Calls that are running are shown without a limit too, since `leastBusy` chooses by them."""
    if load is None:
        return []
    counts = (
        (load.requests, item.rpm, gettext("{used:,} of {limit:,} calls a minute")),
        (load.tokens, item.tpm, gettext("{used:,} of {limit:,} tokens a minute")),
        (load.running, item.max_parallel, gettext("{used:,} of {limit:,} running")),
    )
    gauges = [Gauge(used, limit, words.format(used=used, limit=limit)) for used, limit, words in counts if limit]
    return gauges or [Gauge(load.running, 0, gettext("{used:,} running").format(used=load.running))]


@sensitive_variables()
def _connection(model: Model, provider: Provider) -> tuple[Upstream | None, str]:
    """How the gateway calls the model, or None if it cannot; and the same in words."""
    if model.category not in ("llm", "embedding"):
        return None, gettext("The gateway calls only language and embedding models")
    keys = keyring.get()
    try:
        upstream = upstream_of(model.item, provider, probing.door_for(model.item), keys)
    except Failure as failure:
        return None, _why_not(failure, provider, keys.find(provider)[1])
    if cloud := _CLOUDS.get(provider.auth):
        return upstream, gettext("The server's {cloud} credentials are used").format(cloud=cloud)
    return upstream, gettext(STATES[keys.find(provider)[1]])


def _why_not(failure: Failure, provider: Provider, key: State) -> str:
    if key == "variable_unset" and failure.cause == STATES[key]:
        return gettext("The variable {name} is not set on this server").format(name=provider.api_key_env)
    return _in_words(failure.summary)


async def _probe(upstream: Upstream) -> int:
    async with transport.open_pool() as pool:
        return await probing.probe(pool, upstream)


@sensitive_variables()
def _test(request: HttpRequest, model: Model, provider: Provider) -> None:
    upstream, words = _connection(model, provider)
    if upstream is None:
        messages.error(request, gettext("{model} was not tested. {words}.").format(model=model.id, words=words))
        return
    try:
        milliseconds = asyncio.run(_probe(upstream))
    except Failure as failure:
        # As one caller's failure, it marks the model and does not by itself take it out of service.
        health.failed(model.id, "doubt", failure.summary, caller="connection test")
        fault = gettext("{model} did not answer: {why}.").format(model=model.id, why=_in_words(failure.summary))
        said = failure.said and gettext("It said: {words}").format(words=failure.said[:300])
        messages.error(request, f"{fault} {said or ''}".strip())
    else:
        health.restore(model.id)
        messages.success(
            request,
            gettext("{model} answered in {milliseconds:,} ms.").format(model=model.id, milliseconds=milliseconds),
        )


@page("catalog.view_item", "catalog.change_item")
def health_page(request: HttpRequest) -> HttpResponseBase:
    policy = snapshot.live.get()
    if request.method == "POST":
        model = policy.items.get(request.POST.get("test") or request.POST.get("restore", ""))
        if model is None or model.virtual:
            messages.error(request, gettext("That model is not in the live policy."))
        elif "test" in request.POST:
            _test(request, model, policy.providers[model.item.provider])
        else:
            health.restore(model.id)
            messages.success(request, gettext("The cool-down of {model} is ended.").format(model=model.id))
        return redirect(request.get_full_path())

    found, off, now = Health.objects.in_bulk(), service.get().switched_off, timezone.now()
    states = {model.id: _state(model, found.get(model.id), off, now) for model in policy.models}
    worst_first = sorted(policy.models, key=lambda model: list(_STATES).index(states[model.id]))
    shown = Paginator(worst_first, PAGE_SIZE).get_page(request.GET.get("page"))
    latencies, rows = observed.get().latency_ms, []
    loads = capacity.loads(model.id for model in shown if model.id in policy.counted)
    for model in shown:
        upstream, words = _connection(model, policy.providers[model.item.provider])
        state, gauges = states[model.id], _gauges(model.item, loads.get(model.id))
        failure, latency = found.get(model.id), latencies.get(model.id)
        rows.append(Row(model, state, *_STATES[state], failure, latency, words, upstream is not None, gauges))
    return render_page(
        request, "gateway/health.html", gettext("Health"), rows=rows, shown=shown, tokens=probing.PROBE_TOKENS
    )
