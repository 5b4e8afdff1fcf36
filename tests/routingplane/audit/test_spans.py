"""Spans as a real OTLP receiver on loopback gets them from a running server."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.routingplane.gateway.providers import Provider, answers, completion, fails
from tests.support.deployment import Deployment
from tests.support.processes import eventually

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
PROMPT, ANSWER = "markerprompt3e1", "markeranswer8d4"
CHAT = {"model": "auto", "user": "ann", "messages": [{"role": "user", "content": PROMPT}]}


class Receiver(ThreadingHTTPServer):
    """While `answering` is clear, it takes each request and leaves it waiting."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.received, self.answering = [], threading.Event()
        self.answering.set()

    def spans_of(self, decision_id):
        batches = [ExportTraceServiceRequest.FromString(body) for _, _, body in self.received]
        scopes = [scope for batch in batches for each in batch.resource_spans for scope in each.scope_spans]
        spans = [span for scope in scopes for span in scope.spans]
        return [span for span in spans if attributes(span)["routingplane.decision.id"] == decision_id]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.answering.wait()
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


def plain(value):
    found = getattr(value, value.WhichOneof("value"))
    return [plain(each) for each in found.values] if value.HasField("array_value") else found


def attributes(owner):
    return {each.key: plain(each.value) for each in owner.attributes}


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.answering.set()
        server.shutdown()


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture(scope="module")
def server(receiver, provider):
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{receiver.server_port}/otel",
        "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Basic%20cGs6c2s=",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "600",
        "OTEL_BSP_SCHEDULE_DELAY": "50",
    }
    items = [{"id": name, "provider": "local", "price": {"input": 1, "output": 2}} for name in ("shaky", "steady")]
    rules = [{"id": "all", "name": "Everyone", "target": {"model": "shaky", "fallbacks": ["steady"]}}]
    with Deployment(env=variables, direct=True) as deployment:
        deployment.publish({"providers": [{"id": "local", "base_url": provider.url}], "items": items, "rules": rules})
        yield deployment


def test_a_gateway_call_is_one_span_in_the_callers_trace_with_its_tries_and_no_prompt(server, receiver, provider):
    provider.script("shaky", fails(500, f"Could not read {PROMPT}"))
    provider.script(
        "steady", answers(completion(ANSWER) | {"usage": {"prompt_tokens": 1000, "completion_tokens": 500}})
    )
    reply = server.api.post("/v1/chat/completions", CHAT, {"traceparent": f"00-{TRACE}-{PARENT}-01"})
    (span,) = eventually(lambda: receiver.spans_of(reply.headers["X-Routing-Decision"]), 30)

    assert (span.name, span.trace_id.hex(), span.parent_span_id.hex()) == ("chat steady", TRACE, PARENT)
    assert span.start_time_unix_nano < span.end_time_unix_nano
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "local",
        "gen_ai.response.model": "steady",
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.output_tokens": 500,
        "gen_ai.usage.cost": 0.002,
        "user.id": "ann",
        "routingplane.rule.name": "Everyone",
        "routingplane.key.name": "tests",
        "routingplane.tries": ["shaky: error", "steady: ok"],
    }
    assert {name: attributes(span).get(name) for name in expected} == expected
    assert [attributes(each)["routingplane.item"] for each in span.events] == ["shaky", "steady"]
    path, headers, _ = receiver.received[-1]
    assert (path, headers["Authorization"]) == ("/otel/v1/traces", "Basic cGs6c2s=")
    sent = b"".join(body for _, _, body in receiver.received)
    assert not [text for text in (PROMPT, ANSWER, server.key) if text.encode() in sent]


def test_a_decision_and_its_report_share_a_trace_even_where_the_caller_sent_none(server, receiver):
    decision = server.api.post("/v1/route", {"model": "steady"}, {"traceparent": "nonsense"})["id"]
    for _ in range(2):
        server.api.post(f"/v1/decisions/{decision}/usage", {"usage": {"input_tokens": 7, "output_tokens": 1}})
    rejected = server.api.route(model="nonesuch")["id"]
    (failed,) = eventually(lambda: receiver.spans_of(rejected), 30)
    assert (attributes(failed)["error.type"], failed.status.code) == ("unknown_model", failed.status.STATUS_CODE_ERROR)
    routed, called = receiver.spans_of(decision)
    assert (routed.name, called.name, routed.trace_id) == ("route steady", "chat steady", called.trace_id)


def test_a_dry_run_and_a_trace_that_is_not_sampled_give_no_span(server, receiver):
    silent = [
        server.api.route(dry_run=True)["id"],
        server.api.post("/v1/route", {}, {"traceparent": f"00-{TRACE}-{PARENT}-00"})["id"],
    ]
    later = server.api.route()["id"]
    eventually(lambda: receiver.spans_of(later), 30)
    assert [receiver.spans_of(each) for each in silent] == [[], []]


def test_a_collector_that_hangs_holds_up_neither_requests_nor_stopping(server, receiver):
    receiver.answering.clear()
    first = server.api.route()["id"]
    eventually(lambda: receiver.spans_of(first), 30)
    assert {server.api.route().status for _ in range(20)} == {200}
    assert server.webs[0].stop() == 0


@pytest.mark.parametrize(
    "variables", [{}, {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318", "OTEL_SDK_DISABLED": "true"}]
)
def test_with_tracing_off_the_sdk_is_not_even_imported(variables):
    others = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    code = "import sys, routingplane.audit.tracing; sys.exit('opentelemetry' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], env=others | variables, check=True)
