"""OpenTelemetry: the calls that the rest of the product makes. With tracing off, the SDK is never imported."""

import logging
import os
import re
from typing import TYPE_CHECKING

from routingplane.audit.record import Record

if TYPE_CHECKING:
    from routingplane.audit.spans import SpanWriter

log = logging.getLogger(__name__)
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


def _variable(*names: str) -> str:
    """The value of the first of these OTEL_ variables that is set."""
    return next(filter(None, (os.environ.get(f"OTEL_{name}", "").strip().lower() for name in names)), "")


def _start() -> "SpanWriter | None":
    """A fault in the tracing setup is logged, and never keeps the service from starting."""
    exporters = [name.strip() for name in _variable("TRACES_EXPORTER").split(",") if name]
    wanted = "otlp" in exporters if exporters else _variable("EXPORTER_OTLP_TRACES_ENDPOINT", "EXPORTER_OTLP_ENDPOINT")
    if not wanted or _variable("SDK_DISABLED") == "true":
        return None
    if (protocol := _variable("EXPORTER_OTLP_TRACES_PROTOCOL", "EXPORTER_OTLP_PROTOCOL")) not in ("", "http/protobuf"):
        log.error("Tracing is off: the OTLP protocol is %s, and only http/protobuf is supported", protocol)
        return None
    try:
        from routingplane.audit.spans import SpanWriter

        return SpanWriter()
    except ImportError:
        log.error("Tracing is off: an OTLP endpoint is set, but routingplane's `otel` extra is not installed")
    except ValueError as error:
        log.error("Tracing is off: an OTEL_ variable has a wrong value: %s", error)
    return None


_writer = _start()


def parent(header: str | None) -> str | None:
    """What a record keeps of the `traceparent` header: nothing if tracing is off or the header is malformed."""
    found = _TRACEPARENT.match(header) if _writer and header else None
    return found[0] if found else None


def decided(record: Record) -> None:
    """Call once for each new decision. A gateway call that may run needs no span until it is settled."""
    if _writer and not (record.by_gateway and record.status == "run"):
        _writer.write_decision(record)


def settled(record: Record) -> None:
    """Call once, after the settlement has been booked."""
    if _writer:
        _writer.write_call(record)


def shut_down() -> None:
    """Send the spans that still wait. This blocks for a few seconds at most."""
    if _writer:
        _writer.close()
