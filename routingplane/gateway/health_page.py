"""The admin's page of each model's health, with a test of its connection."""

import asyncio
from datetime import datetime
from typing import NamedTuple

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.utils import timezone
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
from rules.catalog.secrets import STATES, keyring
from rules.catalog.service import service
from rules.engine.document import Item, Provider
from rules.engine.fit import Model

PAGE_SIZE = 100
_TONES = {
    "Cooling down": "bad",
    "On probation": "warn",
    "Failing": "warn",
    "In service": "good",
    "Switched off": "",
    "Disabled": "",
}
_CLOUDS = {"aws": "AWS", "google": "Google Cloud", "azure": "Entra"}


class Gauge(NamedTuple):
    used: int
    limit: int | None
    unit: str

    @property
    def full(self) -> bool:
        return self.limit is not None and self.used >= self.limit


class Row(NamedTuple):
    model: Model
    state: str
    tone: str
    health: Health | None
    latency_ms: int | None
    connection: str
    connected: bool
    gauges: list[Gauge]


def _state(model: Model, found: Health | None, switched_off: frozenset[str], now: datetime) -> str:
    if not model.enabled:
        return "Disabled"
    if model.id in switched_off:
        return "Switched off"
    if found and found.cooling_until:
        return "Cooling down" if found.cooling_until > now else "On probation"
    return "Failing" if found else "In service"


def _gauges(item: Item, load: Load | None) -> list[Gauge]:
    """Calls that are running are shown without a limit too, since `leastBusy` chooses by them."""
    if load is None:
        return []
    gauges = (
        Gauge(load.requests, item.rpm, "calls a minute"),
        Gauge(load.tokens, item.tpm, "tokens a minute"),
        Gauge(load.running, item.max_parallel, "running"),
    )
    return [gauge for gauge in gauges if gauge.limit or (gauge.unit == "running" and not any(g.limit for g in gauges))]


@sensitive_variables()
def _connection(model: Model, provider: Provider) -> tuple[Upstream | None, str]:
    """How the gateway calls the model, or None if it cannot; and the same in words."""
    if model.category not in ("llm", "embedding"):
        return None, "The gateway calls only language and embedding models"
    keys = keyring.get()
    try:
        upstream = upstream_of(model.item, provider, probing.door_for(model.item), keys)
    except Failure as failure:
        return None, failure.summary.replace("API key variable", f"variable {provider.api_key_env}")
    if provider.auth in _CLOUDS:
        return upstream, f"The server's {_CLOUDS[provider.auth]} credentials are used"
    return upstream, STATES[keys.find(provider)[1]]


async def _probe(upstream: Upstream) -> int:
    async with transport.open_session() as session:
        return await probing.probe(session, upstream)


@sensitive_variables()
def _test(request: HttpRequest, model: Model, provider: Provider) -> None:
    upstream, words = _connection(model, provider)
    if upstream is None:
        messages.error(request, f"{model.id} was not tested. {words}.")
        return
    try:
        milliseconds = asyncio.run(_probe(upstream))
    except Failure as failure:
        # As one caller's failure, it marks the model and does not by itself take it out of service.
        health.failed(model.id, "doubt", failure.summary, caller="connection test")
        said = f" It said: {failure.said[:300]}" if failure.said else ""
        messages.error(request, f"{model.id} did not answer: {failure.summary}.{said}")
    else:
        health.restore(model.id)
        messages.success(request, f"{model.id} answered in {milliseconds:,} ms.")


@page("catalog.view_item", "catalog.change_item")
def health_page(request: HttpRequest) -> HttpResponseBase:
    policy = snapshot.live.get()
    if request.method == "POST":
        model = policy.items.get(request.POST.get("test") or request.POST.get("restore", ""))
        if model is None or model.virtual:
            messages.error(request, "That model is not in the live policy.")
        elif "test" in request.POST:
            _test(request, model, policy.providers[model.item.provider])
        else:
            health.restore(model.id)
            messages.success(request, f"The cool-down of {model.id} is ended.")
        return redirect(request.get_full_path())

    found, off, now = Health.objects.in_bulk(), service.get().switched_off, timezone.now()
    states = {model.id: _state(model, found.get(model.id), off, now) for model in policy.models}
    worst_first = sorted(policy.models, key=lambda model: list(_TONES).index(states[model.id]))
    shown = Paginator(worst_first, PAGE_SIZE).get_page(request.GET.get("page"))
    latencies, rows = observed.get().latency_ms, []
    loads = capacity.loads(model.id for model in shown if model.id in policy.counted)
    for model in shown:
        upstream, words = _connection(model, policy.providers[model.item.provider])
        state, gauges = states[model.id], _gauges(model.item, loads.get(model.id))
        failure, latency = found.get(model.id), latencies.get(model.id)
        rows.append(Row(model, state, _TONES[state], failure, latency, words, upstream is not None, gauges))
    return render_page(request, "gateway/health.html", "Health", rows=rows, shown=shown, tokens=probing.PROBE_TOKENS)
