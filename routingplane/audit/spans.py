"""Turns records into spans in OpenTelemetry's GenAI conventions. A record has no prompt, so a span has none."""

import atexit
import threading
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from routingplane.audit.record import Call, Record, Settlement
from rules.engine.decision import Choice
from rules.engine.money import NANO

CLOSING_SECONDS = 3
_MEDIA_SCENES = {"image": "image", "video": "video", "audio": "speech"}
_propagator = TraceContextTextMapPropagator()
_decision_id: ContextVar[str] = ContextVar("decision_id")


class _TraceOfDecision(RandomIdGenerator):
    """Where the caller sent no trace, all spans of a decision still share one, whichever process writes them."""

    def generate_trace_id(self) -> int:
        return int.from_bytes(sha256(_decision_id.get().encode()).digest()[:16])


class SpanWriter:
    """Writing a span only queues it. The SDK's thread sends the queue, and drops spans when the queue is full."""

    def __init__(self) -> None:
        resource = Resource.create({SERVICE_NAME: "routingplane"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, id_generator=_TraceOfDecision(), shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("routingplane")
        # Started now, since newer versions of Python start no thread at exit.
        self._closing = threading.Event()
        self._closer = threading.Thread(target=self._close_when_asked, name="tracing", daemon=True)
        self._closer.start()
        atexit.register(self.close)

    def write_decision(self, record: Record) -> None:
        span = self._open(record, f"route {_asked_for(record)}", SpanKind.SERVER, record.created_at)
        if span.is_recording():
            span.set_attributes(_known(_decision_attributes(record)))
            if record.status == "rejected":
                _mark_failed(span, record.code or record.decision.code or "rejected")
        span.end(_nanoseconds(datetime.now(UTC)))

    def write_call(self, record: Record) -> None:
        settlement, choice = record.settlement, record.choice
        assert settlement
        assert choice
        calls = [*settlement.attempts, settlement.call]
        # A service may report long after its call. If it says how long each try took, the span is that long.
        took = timedelta(milliseconds=sum(call.latency_ms or 0 for call in calls))
        timed = not record.by_gateway and all(call.latency_ms is not None for call in calls)
        start = record.period_at
        end = min(start + took, settlement.at) if timed else settlement.at
        span = self._open(record, f"{_operation(record)} {choice.model}", SpanKind.CLIENT, start)
        if span.is_recording():
            span.set_attributes(_known(_decision_attributes(record) | _call_attributes(record, settlement, choice)))
            for call in calls:
                span.add_event("routingplane.try", _known(_try_attributes(call)), _nanoseconds(min(start, end)))
                start += timedelta(milliseconds=call.latency_ms or 0)
            if settlement.call.outcome != "ok":
                _mark_failed(span, settlement.call.outcome)
        span.end(_nanoseconds(end))

    def close(self) -> None:
        """The SDK would wait up to 30 seconds for a dead collector, so it is left behind in a thread."""
        if not self._closing.is_set():
            self._closing.set()
            self._closer.join(CLOSING_SECONDS)

    def _close_when_asked(self) -> None:
        self._closing.wait()
        self._provider.shutdown()

    def _open(self, record: Record, name: str, kind: SpanKind, start: datetime) -> Span:
        _decision_id.set(record.id)
        parent = _propagator.extract({"traceparent": record.traceparent or ""}, Context())
        return self._tracer.start_span(name, parent, kind, start_time=_nanoseconds(start))


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000


def _known(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _amount(billionths: int | None) -> float | None:
    return None if billionths is None else billionths / NANO


def _mark_failed(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR, kind)


def _asked_for(record: Record) -> str:
    """An unknown name is left out, since a span's name should have few values."""
    return record.decision.requested.item if record.decision.requested else "unknown"


def _operation(record: Record) -> str:
    if record.facts.gateway and record.facts.gateway.protocol == "embeddings":
        return "embeddings"
    return "generate_content" if record.request.scene in _MEDIA_SCENES else "chat"


def _decision_attributes(record: Record) -> dict[str, Any]:
    request, decision, key, choice = record.request, record.decision, record.facts.key, record.choice
    return {
        "user.id": request.user_id,
        "session.id": request.session_id,
        "routingplane.decision.id": record.id,
        "routingplane.status": record.status,
        "routingplane.project": record.project,
        "routingplane.key.id": key and key.id,
        "routingplane.key.name": key and key.name,
        "routingplane.scene": request.scene,
        "routingplane.requested": decision.requested.item if decision.requested else request.model,
        "routingplane.item": choice and choice.item,
        "routingplane.strategy": decision.strategy,
        "routingplane.rule.id": decision.rule and decision.rule.id,
        "routingplane.rule.name": decision.rule and decision.rule.name,
        "routingplane.why": record.why or decision.why,
        "routingplane.policy_version": record.policy_version,
        "routingplane.estimate_usd": _amount(decision.estimate),
        **{f"routingplane.metadata.{name}": value for name, value in (request.metadata or {}).items()},
    }


def _call_attributes(record: Record, settlement: Settlement, choice: Choice) -> dict[str, Any]:
    calls, tokens = [*settlement.attempts, settlement.call], settlement.call.tokens
    return {
        "gen_ai.operation.name": _operation(record),
        "gen_ai.provider.name": choice.provider,
        "gen_ai.request.model": choice.model,
        "gen_ai.response.model": choice.model if settlement.call.outcome == "ok" else None,
        "gen_ai.request.max_tokens": record.request.max_output_tokens,
        "gen_ai.output.type": _MEDIA_SCENES.get(record.request.scene or ""),
        "gen_ai.conversation.id": record.request.session_id,
        "gen_ai.usage.input_tokens": tokens and tokens.input,
        "gen_ai.usage.output_tokens": tokens and tokens.output,
        "gen_ai.usage.cache_read.input_tokens": tokens and tokens.cache_read,
        "gen_ai.usage.cache_creation.input_tokens": tokens and tokens.cache_write,
        # The conventions have no name for a cost. This is the one that Langfuse reads, in USD.
        "gen_ai.usage.cost": _amount(record.booked),
        "routingplane.credits": _amount(settlement.credits),
        "routingplane.usage_estimated": settlement.estimated,
        "routingplane.protocol": record.facts.gateway and record.facts.gateway.protocol,
        # Some backends drop a span's events, so the tries are listed here too.
        "routingplane.tries": [f"{call.item}: {call.outcome}" for call in calls],
    }


def _try_attributes(call: Call) -> dict[str, Any]:
    return {
        "routingplane.item": call.item,
        "routingplane.outcome": call.outcome,
        "routingplane.latency_ms": call.latency_ms,
        "gen_ai.usage.input_tokens": call.tokens and call.tokens.input,
        "gen_ai.usage.output_tokens": call.tokens and call.tokens.output,
    }
