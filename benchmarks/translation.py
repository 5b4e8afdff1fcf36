"""Translation between protocols, beside LiteLLM doing the same before the same local provider."""

import contextlib
import http.client
import json
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

from benchmarks import load
from benchmarks.beside_peers import SENTENCE
from benchmarks.policies import policy
from benchmarks.provider import ANSWER, LONG_CHUNKS, LONG_STREAM, PACED_STREAM, WORD
from benchmarks.report import Result
from benchmarks.stage import CHAT, QUESTION, Stage

MESSAGES = "/v1/messages"
# The caller's path, and the model whose provider speaks the other protocol.
WAYS = {"Messages to chat": (MESSAGES, "by-chat"), "chat to Messages": (CHAT, "by-messages")}
OPEN_STREAMS = 16
AGENT_TOKENS, AGENT_MESSAGES, AGENT_TOOLS = 120_000, 200, 30


@contextlib.contextmanager
def _both_protocols(stage: Stage) -> Iterator[None]:
    document = policy(100, 20, stage.provider.url)
    usual = {"provider": "local", "capabilities": ["tools"], "price": {"input": 3, "output": 15}}
    document["items"] += [
        {"id": "by-chat", "model": "gpt-4o-mini", **usual},
        {"id": "by-messages", "model": "claude-sonnet-4-5", "protocol": "messages", **usual},
    ]
    stage.deployment.publish(document)
    yield
    stage.publish(100, 20)


def _targets(stage: Stage, path: str, body: dict[str, Any]) -> dict[str, load.Target]:
    return {"ours": stage.ours(path, [body]), "litellm": replace(stage.theirs(stage.litellm, [body]), path=path)}


def _question(model: str, text: str, **more: Any) -> dict[str, Any]:
    """Chat and Messages spell so plain a request alike."""
    return {"model": model, "max_tokens": 1000, "messages": [{"role": "user", "content": text}], **more}


@contextlib.contextmanager
def _connection(target: load.Target) -> Iterator[http.client.HTTPConnection]:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", target.port, timeout=120)) as connection:
        yield connection


def translate(stage: Stage) -> Iterator[Result]:
    """Requests a second from Messages to chat, and from chat to Messages."""
    with _both_protocols(stage):
        for way, (path, model) in WAYS.items():
            ours, litellm = stage.rates(_targets(stage, path, _question(model, QUESTION))).values()
            yield load.ratio(f"Rate, {way}, to LiteLLM's", ours, litellm, at_least=12)


def _read_streams(target: load.Target, seconds: int) -> int:
    ends, chunks = time.monotonic() + seconds, 0
    with _connection(target) as connection:
        while time.monotonic() < ends:
            connection.request("POST", target.path, json.dumps(target.bodies[0]).encode(), target.headers)
            if (text := connection.getresponse().read()).count(WORD.encode()) != LONG_CHUNKS:
                raise SystemExit(f"A stream from {target.path} was not whole: {text[-500:]!r}")
            chunks += LONG_CHUNKS
    return chunks


def _chunks_a_cpu_second(target: load.Target, seconds: int) -> float:
    before = load.cpu_seconds(target.processes)
    with ThreadPoolExecutor(OPEN_STREAMS) as pool:
        chunks = sum(pool.map(_read_streams, [target] * OPEN_STREAMS, [seconds] * OPEN_STREAMS))
    load.wait_until_idle(target.processes)
    return chunks / (load.cpu_seconds(target.processes) - before)


def chunks(stage: Stage) -> Iterator[Result]:
    """The chunks of translated streams for each CPU second, at the provider's full speed and at 100 a second."""
    with _both_protocols(stage):
        for way, (path, model) in WAYS.items():
            for pace, text in (("full speed", LONG_STREAM), ("paced", PACED_STREAM)):
                targets = _targets(stage, path, _question(model, text, stream=True))
                for target in targets.values():
                    load.latencies(replace(target, bodies=[_question(model, LONG_STREAM, stream=True)]), 2)
                contenders = {
                    name: partial(_chunks_a_cpu_second, each, stage.seconds) for name, each in targets.items()
                }
                ours, litellm = map(statistics.median, load.interleave(stage.rounds, contenders).values())
                measure = f"Chunks a CPU second, {way}, {pace}, to LiteLLM's"
                yield Result(measure, ours / litellm, at_least=10, basis=f"{ours:,.0f} against {litellm:,.0f}")


def _agents_request(path: str, model: str) -> dict[str, Any]:
    """A long tool loop, most of whose tokens are in the tools' results."""
    calls = AGENT_MESSAGES // 2
    result = f"{SENTENCE}\n" * (AGENT_TOKENS // 10 // calls)
    schema = {"type": "object", "properties": {"path": {"type": "string", "description": SENTENCE}}}
    tools = [{"name": f"tool_{number}", "description": SENTENCE * 10} for number in range(AGENT_TOOLS)]
    body = _question(model, QUESTION, stream=True)
    for number in range(calls):
        call, name, arguments = f"call_{number}", f"tool_{number % AGENT_TOOLS}", {"path": f"src/{number}.py"}
        if path == MESSAGES:
            use = {"type": "tool_use", "id": call, "name": name, "input": arguments}
            body["messages"] += [
                {"role": "assistant", "content": [{"type": "text", "text": SENTENCE}, use]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": result}]},
            ]
        else:
            use = {"type": "function", "id": call, "function": {"name": name, "arguments": json.dumps(arguments)}}
            body["messages"] += [
                {"role": "assistant", "content": SENTENCE, "tool_calls": [use]},
                {"role": "tool", "tool_call_id": call, "content": result},
            ]
    if path == MESSAGES:
        return body | {"tools": [tool | {"input_schema": schema} for tool in tools]}
    return body | {"tools": [{"type": "function", "function": tool | {"parameters": schema}} for tool in tools]}


def _first_chunks(target: load.Target, count: int) -> float:
    """The median of the milliseconds until the answer's first word."""
    body, word, times = json.dumps(target.bodies[0]).encode(), f'"{ANSWER.split()[0]} '.encode(), []
    with _connection(target) as connection:
        for _ in range(count):
            started = time.perf_counter()
            connection.request("POST", target.path, body, target.headers)
            response = connection.getresponse()
            if not any(word in line for line in response):
                raise SystemExit(f"{target.path} answered {response.status}, with no text.")
            times.append((time.perf_counter() - started) * 1000)
            response.read()
    load.wait_until_idle(target.processes)
    return statistics.median(times)


def agent(stage: Stage) -> Iterator[Result]:
    """The time added before the first chunk of an agent's request: 120,000 tokens, 200 messages, 30 tools."""
    with _both_protocols(stage):
        for way, (path, model) in WAYS.items():
            body = _agents_request(path, model)
            targets = {"direct": load.Target(stage.provider.port, path, [body]), **_targets(stage, path, body)}
            for target in targets.values():
                _first_chunks(target, 3)
            contenders = {name: partial(_first_chunks, each, 6 * stage.seconds) for name, each in targets.items()}
            direct, ours, litellm = map(statistics.median, load.interleave(stage.rounds, contenders).values())
            measure = f"Time added before an agent's first chunk, {way}, to LiteLLM's"
            basis = f"{ours - direct:.1f} ms against {litellm - direct:.1f} ms"
            yield Result(measure, (ours - direct) / (litellm - direct), at_most=0.2, basis=basis)
