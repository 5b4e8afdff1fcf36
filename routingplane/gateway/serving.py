"""Run one decision: try its models in turn until one answers, and settle it whatever happens."""

import time
from typing import NamedTuple
from urllib.parse import quote

import aiohttp
from django.conf import settings

from routingplane.audit.record import Blocked, Call
from routingplane.core.errors import Conflict, Refusal, Unavailable
from routingplane.core.http import Gone
from routingplane.gateway import probing, upstream
from routingplane.gateway.chat import Chat
from routingplane.gateway.dialects import endpoint_of, spell
from routingplane.gateway.exchange import Exchange
from routingplane.gateway.failover import Lineup
from routingplane.gateway.failures import Failure
from routingplane.gateway.refusals import over_budget, upstream_refusal
from routingplane.gateway.replies import Reply
from routingplane.pipeline import gateway_calls
from routingplane.pipeline.holds import top_up
from routingplane.pipeline.routing import Routed
from rules.catalog.secrets import STATES, Keyring
from rules.catalog.service import Service
from rules.engine.decision import Choice
from rules.engine.fit import Fit
from rules.engine.pricing import Tokens, rounded

# Items on probation, to which a request of this process is on its way.
_probing: set[str] = set()


class Admitted(NamedTuple):
    """A request that may run, with all that the event loop could not look up without blocking."""

    chat: Chat
    routed: Routed
    keyring: Keyring
    service: Service


def _usual_wait(chat: Chat) -> float:
    return settings.GATEWAY_SILENCE_SECONDS if chat.stream else settings.GATEWAY_ANSWER_SECONDS


class Run:
    """After `serve`, `body` is the answer, unless that was streamed; and `record` is settled."""

    def __init__(self, session: aiohttp.ClientSession, exchange: Exchange, admitted: Admitted) -> None:
        self._session, self._exchange, self._admitted = session, exchange, admitted
        self._chat, self._routed = admitted.chat, admitted.routed
        self.record = self._routed.record
        self._hidden = self.record.decision.routed and not self._routed.payer.reveal_model
        self._calls: list[Call] = []
        self._estimated = False
        self._blocked: Blocked | None = None
        self.body = b""

    async def serve(self) -> None:
        gateway_calls.begin(self.record)
        try:
            await self._try_in_turn()
        finally:
            assert self.record.decision.selected
            calls = self._calls or [Call(self.record.decision.selected.item, "error", note="no provider was called")]
            self.record = await gateway_calls.book(gateway_calls.Bill(self.record, calls, self._estimated))

    def label(self) -> None:
        """Say in the answer's headers which decision this is."""
        self._exchange.reply_headers[b"x-routing-decision"] = self.record.id.encode()
        if self._calls:
            self._name(self._calls[-1].item)

    def _name(self, item: str) -> None:
        if not self._hidden:
            self._exchange.reply_headers[b"x-routing-item"] = quote(item, safe="/:@").encode()

    async def _try_in_turn(self) -> None:
        lineup, last = Lineup(self._routed), None
        while lineup.waiting and not self._exchange.started:
            choice = lineup.take(_probing)
            if not await self._afford(choice):
                continue
            if not (failure := await self._try(choice)):
                return
            # A fallback that is not set up says less than what a provider said before it.
            last = last if last and failure.kind == "not_configured" else (failure, choice)
            if failure.kind == "bad_request":
                break
            if failure.kind == "context_overflow":
                lineup.outgrow(choice)
        raise self._refusal(*last) if last else self._unaffordable()

    def _refusal(self, failure: Failure, choice: Choice) -> Refusal:
        aside = f' Budget "{self._blocked.budget}" has no room for a fallback.' if self._blocked else ""
        return upstream_refusal(failure, choice.model if self._hidden else None, aside)

    def _unaffordable(self) -> Refusal:
        if self._blocked:
            return over_budget(self._blocked)
        return Unavailable("The hold for this request could not be raised. Try again shortly.", retry_after=1)

    def _limit(self, choice: Choice) -> int | None:
        """Under a budget, output is capped at what is held. Otherwise only the caller's own limit applies."""
        record = self.record
        if not record.facts.budgeted:
            return record.request.max_output_tokens
        return Fit(record.request, record.facts).output_for(self._routed.policy.items[choice.item])

    async def _afford(self, choice: Choice) -> bool:
        record, decision = self.record, self.record.decision
        if choice is decision.selected and self._chat.choices == 1:
            return True
        estimate = None
        if record.held is not None and (price := self._routed.policy.items[choice.item].price):
            output = (self._limit(choice) or 0) * self._chat.choices
            estimate = rounded(price.estimate(record.request.input_tokens or 0, output))
        if (estimate or 0) <= (record.held or 0) and choice in (decision.selected, *decision.fallbacks):
            return True
        try:
            self.record, blocked = await top_up(record, choice, estimate)
        except (Conflict, Unavailable):
            return False
        self._blocked = blocked or self._blocked
        return blocked is None

    async def _try(self, choice: Choice) -> Failure | None:
        provider = self._routed.policy.providers[choice.provider]
        secret, state = self._admitted.keyring.find(provider)
        if secret is None or not provider.base_url:
            cause = STATES[state] if provider.base_url else "The provider has no base URL"
            self._calls.append(Call(choice.item, "error", note=cause))
            return Failure("not_configured")
        self._exchange.check_wanted()
        target, chat = probing.Target(choice, provider, secret), self._chat
        self.reply = Reply("auto" if self._hidden else None, secret, chat.wants_usage)
        if on_probation := self._admitted.service.ailing.get(choice.item) and choice.item not in _probing:
            _probing.add(choice.item)
        started = time.monotonic()
        try:
            await self._call(target)
        except upstream.TROUBLE as error:
            failure = upstream.failure_of(error)
            self._note(choice, started, failure.summary, failure)
            # That a caller will not wait as long as usual says nothing about the provider.
            if not (failure.kind == "timeout" and chat.timeout and chat.timeout < _usual_wait(chat)):
                await probing.report(self._session, target, failure, self.record.project)
            return failure
        except BaseException as error:
            if isinstance(error, Gone):
                self._note(choice, started, "the client hung up")
            else:
                self._note(choice, started, "the gateway was interrupted", Failure("broken"))
            raise
        finally:
            if on_probation:
                _probing.discard(choice.item)
        self._note(choice, started)
        return None

    async def _call(self, target: probing.Target) -> None:
        chat, exchange, reply, secret = self._chat, self._exchange, self.reply, target.secret
        endpoint = endpoint_of(target.provider.base_url, target.provider.dialect)
        body = spell(chat, target.choice, endpoint, self._limit(target.choice))
        seconds = chat.timeout or _usual_wait(chat)
        self._name(target.choice.item)
        async with exchange.patience(seconds), upstream.post(self._session, endpoint, secret, body) as response:
            if not chat.stream:
                self.body = reply.whole(await upstream.read_answer(response, secret))
            elif response.status < 300 and response.content_type != "application/json":
                await upstream.relay(response, reply, exchange, chat.choices, seconds)
            else:
                await exchange.stream(reply.whole_as_events(await upstream.read_answer(response, secret)))

    def _note(self, choice: Choice, started: float, note: str | None = None, failure: Failure | None = None) -> None:
        """A try that failed before its first byte costs only what the provider reported. Any other is served."""
        milliseconds = round((time.monotonic() - started) * 1000)
        tokens: Tokens | None
        if failure and not self._exchange.started:
            outcome, tokens = "rate_limited" if failure.kind == "rate_limited" else "error", self.reply.reported()
        else:
            outcome = "error" if failure else "ok"
            tokens, self._estimated = self.reply.tokens(self.record.request.input_tokens or 0, self._chat.choices)
        # A call that the client cut short would make the item look fast.
        self._calls.append(Call(choice.item, outcome, tokens, None if note and not failure else milliseconds, note))
