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
from routingplane.core.pages import page, render_page
from routingplane.gateway import probing, upstream
from routingplane.gateway.failures import Failure
from rules import snapshot
from rules.catalog import health
from rules.catalog.models import Health
from rules.catalog.secrets import STATES, keyring
from rules.catalog.service import service
from rules.engine.document import Provider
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


class Row(NamedTuple):
    model: Model
    state: str
    tone: str
    health: Health | None
    latency_ms: int | None
    connection: str
    connected: bool


def _state(model: Model, found: Health | None, switched_off: frozenset[str], now: datetime) -> str:
    if not model.enabled:
        return "Disabled"
    if model.id in switched_off:
        return "Switched off"
    if found and found.cooling_until:
        return "Cooling down" if found.cooling_until > now else "On probation"
    return "Failing" if found else "In service"


@sensitive_variables()
def _connection(model: Model, provider: Provider) -> tuple[str | None, str]:
    """The key to call the model with, or None if the gateway cannot call it; and the same in words."""
    if model.category != "llm":
        return None, "The gateway calls only language models"
    if not provider.base_url:
        return None, "The provider has no base URL"
    secret, state = keyring.get().find(provider)
    return secret, STATES[state].replace("API key variable", f"variable {provider.api_key_env}")


async def _probe(target: probing.Target) -> int:
    async with upstream.open_session() as session:
        return await probing.probe(session, target)


@sensitive_variables()
def _test(request: HttpRequest, model: Model, provider: Provider) -> None:
    secret, words = _connection(model, provider)
    if secret is None:
        messages.error(request, f"{model.id} was not tested. {words}.")
        return
    try:
        milliseconds = asyncio.run(_probe(probing.Target(model.choice, provider, secret)))
    except Failure as failure:
        said = f" It said: {failure.error['message'][:300]}" if failure.error.get("message") else ""
        messages.error(request, f"{model.id} did not answer: {failure.summary}.{said}")
    else:
        health.restore(model.id)
        messages.success(request, f"{model.id} answered in {milliseconds:,} ms.")


@page("catalog.view_item", "catalog.change_item")
def health_page(request: HttpRequest) -> HttpResponseBase:
    policy = snapshot.live.get()
    if request.method == "POST":
        model = policy.items.get(request.POST.get("test") or request.POST.get("restore", ""))
        if model is None or model is policy.auto:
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
    shown, latencies, rows = (
        Paginator(worst_first, PAGE_SIZE).get_page(request.GET.get("page")),
        observed.get().latency_ms,
        [],
    )
    for model in shown:
        secret, words = _connection(model, policy.providers[model.item.provider])
        state = states[model.id]
        rows.append(
            Row(model, state, _TONES[state], found.get(model.id), latencies.get(model.id), words, secret is not None)
        )
    return render_page(request, "gateway/health.html", "Health", rows=rows, shown=shown, tokens=probing.PROBE_TOKENS)
