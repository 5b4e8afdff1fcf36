"""The judge's own calls. Each is a decision like any other: routed, held against the judge's cap, and settled."""

import asyncio
from typing import Any, NamedTuple

from django.conf import settings

from routingplane.audit.record import Record
from routingplane.core.errors import Refusal
from routingplane.gateway import entry
from routingplane.gateway.judging import question
from routingplane.gateway.judging.recording import RecordedExchange, answer_in
from routingplane.gateway.protocols import Answer, Incoming, read_request
from routingplane.gateway.serving import Admitted, Run
from routingplane.gateway.upstream import sized
from routingplane.pipeline import gateway_calls
from routingplane.pipeline.routing import RouteRequest, route
from rules.engine.request import Needs, StrictNeeds
from trials.judge.judges import Settings

# Enough for a reasoning model to think briefly.
JUDGE_OUTPUT = 2048
JUDGE_SECONDS = 60

_open: set[RecordedExchange] = set()


class Skip(Exception):
    """`reason` is one of `counts.SKIPS`."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Served(NamedTuple):
    """A call that has been answered. `content` is the answer, or the stream that holds it. None is one too long."""

    record: Record
    incoming: Incoming
    content: Answer | bytes | None
    request_size: int

    @classmethod
    def of(cls, run: Run, admitted: Admitted, exchange: RecordedExchange) -> "Served":
        copy = None if exchange.copy is None else bytes(exchange.copy)
        return cls(run.record, admitted.incoming, copy if admitted.incoming.stream else run.answers[0], admitted.size)

    @property
    def item(self) -> str:
        assert self.record.choice
        return self.record.choice.item

    @property
    def size(self) -> int:
        """Roughly the bytes that it keeps in memory."""
        content = self.content or b""
        return self.request_size + len(content.text if isinstance(content, Answer) else content)

    async def answer(self) -> Answer:
        if self.content is None:
            raise Skip("too_long")
        if isinstance(self.content, Answer):
            return self.content
        return await sized(len(self.content), answer_in, self.content, self.incoming)


async def score(judge: Settings, served: Served, about: Record) -> tuple[float, str]:
    """The score of an answer to the prompt of `about`, and the item that gave it."""
    request, answer = served.incoming.request, await served.answer()
    if not question.is_text(request, answer):
        raise Skip("media")
    body = await sized(served.size, question.question, judge.rubric, request, answer)
    incoming = read_request("chat", body, {})
    # The tags that the caller needed say where its text may go, as the project's do.
    needs = StrictNeeds(tags=(about.request.needs or Needs()).tags)
    asked = RouteRequest(judge.model, needs=needs, input_tokens=incoming.input_tokens, effort="low")
    reply = await _call(asked, incoming, len(body), about, JUDGE_OUTPUT, JUDGE_SECONDS)
    if (value := question.score_in(await reply.answer())) is None:
        raise Skip("unreadable")
    return value, reply.item


async def ask_again(served: Served, item: str) -> Served:
    """The same request, as another item answers it."""
    first, needs = served.record.request, served.record.request.needs or Needs()
    asked = RouteRequest(
        item,
        scene=first.scene,
        needs=StrictNeeds(None, needs.tools, needs.vision, needs.reasoning, needs.tags),
        input_tokens=first.input_tokens,
        max_output_tokens=first.max_output_tokens,
        effort=first.effort,
        summary=first.summary,
    )
    return await _call(asked, served.incoming, served.request_size, served.record, settings.GATEWAY_HOLD_TOKENS, None)


def cut_off() -> None:
    for exchange in _open:
        exchange.cut_off()


async def _call(
    asked: RouteRequest, incoming: Incoming, size: int, about: Record, output: int, timeout: float | None
) -> Served:
    asked.project, asked.wait = about.project, False
    exchange = RecordedExchange({"headers": []}, asyncio.Future, _discard, incoming.door)
    exchange.record()
    _open.add(exchange)
    try:
        gateway_calls.check_room()
        gateway = entry.gateway_request(incoming, output)._replace(client_session=None, opening=None, prompt=None)
        routed = await route(asked, gateway=gateway, traceparent=about.traceparent, judging=about.id)
        if routed.record.status != "run":
            raise Skip("cap" if routed.record.blocked else "no_model")
        admitted = Admitted(incoming, routed, timeout, size)
        run = await Run(exchange, admitted).serve()
        if incoming.stream:
            await exchange.stream(run.body, last=True)
    except Refusal:
        raise Skip("failed") from None
    finally:
        _open.discard(exchange)
        exchange.close()
    if not run.record.settlement:
        raise Skip("failed")
    return Served.of(run, admitted, exchange)


async def _discard(message: Any) -> None:
    """These calls have no client to send to, and none that could hang up."""
