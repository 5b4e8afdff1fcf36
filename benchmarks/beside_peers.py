"""The gateway beside LiteLLM and Portkey, all before the same local provider."""

import statistics
from collections.abc import Iterator
from functools import partial

from benchmarks import load
from benchmarks.report import Result
from benchmarks.stage import BUDGETED, CHAT, Stage, chats

# Ten tokens in OpenAI's encodings.
SENTENCE = "The quick brown fox jumps over the lazy dog. "


def gateway(stage: Stage) -> Iterator[Result]:
    """Requests a second through the gateway, with and without a budget, and the memory that it then uses."""
    ours, budgeted, litellm, portkey = stage.rates(
        {
            "ours": stage.ours(CHAT, chats()),
            "budgeted": stage.ours(CHAT, chats(), budgeted=True),
            "litellm": stage.theirs(stage.litellm, chats()),
            "portkey": stage.theirs(stage.portkey, chats()),
        }
    ).values()
    budget = stage.deployment.api.get(f"/v1/projects/{BUDGETED}/budgets/main")
    assert float(budget["spent_usd"]) > 0, f"the budgeted calls were not booked: {budget}"
    yield load.ratio("Gateway rate, no budget, to LiteLLM's", ours, litellm, at_least=10)
    yield load.ratio("Gateway rate, no budget, to Portkey's", ours, portkey, at_least=1.5)
    yield load.ratio("Gateway rate, hold and settlement, to LiteLLM's", budgeted, litellm, at_least=14)

    (web, *supervisor), (theirs, *_) = load.megabytes(stage.deployment.webs[0]), load.megabytes(stage.litellm)
    basis = f"{web:.0f} MB (its supervisor: {sum(supervisor):.0f} MB) against {theirs:.0f} MB"
    yield Result("Memory of a web process, to LiteLLM's", web / theirs, at_most=0.5, basis=basis)


def latency(stage: Stage) -> Iterator[Result]:
    """The time that a gateway adds to a call with a prompt of 50,000 tokens."""
    bodies = chats(SENTENCE * 5000, users=10)
    targets = {
        "direct": load.Target(stage.provider.port, CHAT, bodies),
        "ours": stage.ours(CHAT, bodies),
        "litellm": stage.theirs(stage.litellm, bodies),
        "portkey": stage.theirs(stage.portkey, bodies),
    }
    for target in targets.values():
        load.latencies(target, 20)
    contenders = {name: partial(load.latencies, target, 100 * stage.seconds) for name, target in targets.items()}
    percentiles = {
        name: [statistics.quantiles(times, n=100, method="inclusive") for times in rounds]
        for name, rounds in load.interleave(stage.rounds, contenders).items()
    }
    for label, rank in (("median", 49), ("p99", 98)):
        direct = statistics.median(each[rank] for each in percentiles["direct"])
        rounds = {name: [each[rank] - direct for each in found] for name, found in percentiles.items()}
        added = {name: statistics.median(each) for name, each in rounds.items()}
        basis = "{ours:.1f} ms against {litellm:.1f} ms (Portkey: {portkey:.1f} ms)".format(**added)
        basis += load.spread(rounds["ours"], rounds["litellm"])
        measure = f"Latency added to 50,000 tokens, {label}, to LiteLLM's"
        yield Result(measure, added["ours"] / added["litellm"], at_most=0.2, basis=basis)
