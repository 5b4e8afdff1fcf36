"""How well routers order the prompts of your files, and what scoring costs.

python -m benchmarks.learning FILE... [--weak COLUMN] [--strong COLUMN] [--at-least APGR...]
"""

import argparse
import statistics
import sys
import time
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

import numpy as np

from benchmarks import load
from benchmarks.report import Result, report
from benchmarks.stage import Stage
from rules.engine.difficulty import judge, read_prompt
from rules.engine.vocabulary import RANK
from rules.learning.evaluation import measure
from rules.learning.examples import Example, read_examples
from rules.learning.report import Estimate
from rules.learning.scoring import Scorer
from rules.learning.training import train

TIMED_PROMPTS = 500
ROUNDS = 5


def apgr(name: str, estimate: Estimate | None, at_least: float | None = None) -> Result:
    if estimate is None:
        raise SystemExit(f"{name}: the strong model is not clearly better than the weak one, so there is no APGR.")
    return Result(name, estimate.value, "", at_least=at_least, basis=str(estimate))


def untrained(name: str, examples: list[Example]) -> Iterator[Result]:
    gains = np.array([each.strong - each.weak for each in examples])
    judged = [
        judge(read_prompt(each.prompt), task_tier=None, input_tokens=0, tools=False, escalation_rate=0)
        for each in examples
    ]
    for label, scores, at_least in (
        ("tier: auto, by its points", [each.score for each in judged], 0.5),
        ("tier: auto, by the tier given", [RANK[each.tier] for each in judged], 0.5),
        ("prompt length alone", [len(each.prompt) for each in examples], None),
    ):
        yield apgr(f"{name}: APGR of {label}", measure(np.array([scores]), gains)[0], at_least)


def scoring_time(name: str, scorer: Scorer, examples: list[Example], stage: Stage) -> Result:
    """Beside whole requests with the same prompts, under a policy with no trained router and no budget."""
    prompts = [each.prompt for each in examples[:: max(1, len(examples) // TIMED_PROMPTS)]]
    target = stage.ours("/v1/route", [{"prompt": prompt} for prompt in prompts])

    def milliseconds(prompt: str) -> float:
        started = time.perf_counter()
        scorer.rank(prompt)
        return (time.perf_counter() - started) * 1000

    contenders = {
        "scoring": lambda: statistics.median(map(milliseconds, prompts)),
        "request": lambda: statistics.median(load.latencies(target, len(prompts))),
    }
    scoring, request = map(statistics.median, load.interleave(ROUNDS, contenders).values())
    basis = f"medians of {scoring:.3f} ms and {request:.3f} ms"
    return Result(f"{name}: scoring time, to the rest of a request", scoring / request, at_most=1, basis=basis)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--weak", default="weak")
    parser.add_argument("--strong", default="strong")
    parser.add_argument("--at-least", nargs="+", type=float, default=[], help="An APGR target for each file.")
    parser.add_argument("--shuffles", type=int, help="By default, as many as `learn train` takes.")
    parser.add_argument("--untimed", action="store_true", help="Skips the timing, which needs PostgreSQL and Redis.")
    options = parser.parse_args()
    if len(options.at_least) > len(options.files):
        parser.error("--at-least has more targets than there are files")
    results = []
    with Stage(ROUNDS, 0, TIMED_PROMPTS) as stage:
        for file, at_least in zip_longest(options.files, options.at_least):
            examples = read_examples(file.read_bytes(), file.name, options.weak, options.strong)
            started = time.process_time()
            artifact, found = train(examples, shuffles=options.shuffles)
            seconds, basis = time.process_time() - started, f"{found.examples:,} examples, {found.shuffles} shuffles"
            results += [apgr(f"{file.stem}: cross-validated APGR", found.apgr, at_least)]
            results += untrained(file.stem, examples)
            results += [Result(f"{file.stem}: CPU time to train", seconds, " s", basis=basis)]
            if not options.untimed:
                results += [scoring_time(file.stem, Scorer(artifact), examples, stage)]
    return report(results)


if __name__ == "__main__":
    sys.exit(main())
