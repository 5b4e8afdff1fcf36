"""What the judge costs the gateway, and how good a router the loop of sampling, judging and training makes alone.

`make bench` has the first, as `judge`. The second needs a file with the columns prompt, weak and strong:
python -m benchmarks.judge FILE [--at-least APGR]
"""

import argparse
import asyncio
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random
from zlib import crc32

import aiohttp
import numpy as np
from aiohttp import web
from scipy.stats import rankdata

from benchmarks import judge_provider, load
from benchmarks.learning import apgr
from benchmarks.policies import policy
from benchmarks.report import Result, report
from benchmarks.stage import CHAT, Stage, chats, target_on
from rules.learning.evaluation import measure
from rules.learning.examples import Example, read_examples
from tests.support.client import answers
from tests.support.deployment import Deployment
from tests.support.processes import Process, eventually, free_port

PERCENT = 5
JUDGE_ERRS = 0.1
FOLDS = 5
JUDGE = "/v1/projects/default/judge"
# Calls are sent in groups that fit the judge's queue, so that none is skipped.
_GROUP = 100


def judge(stage: Stage) -> Iterator[Result]:
    """Gateway calls a second with the judge at 5%, and with no judge, in a project with no budget and in one with."""
    deployment, port = stage.deployment, free_port()
    command = [sys.executable, "-m", judge_provider.__name__, port]
    with Process("judge", command, stage.directory, ready=lambda: answers(port, "/"), cwd=Path(__file__).parents[1]):
        document = policy(100, 20, stage.provider.url)
        document["providers"].append({"id": "judges", "base_url": f"http://127.0.0.1:{port}{judge_provider.PATH}"})
        document["items"].append({"id": "judge", "provider": "judges", "price": {"input": 1, "output": 5}})
        deployment.publish(document)
        for kind, cap in (("no budget", None), ("a budget", "1000000")):
            plain, judged = (f"{name}, {kind}".replace(" ", "-") for name in ("plain", "judged"))
            targets = {project: _project(deployment, project, cap) for project in (judged, plain)}
            terms = {"model": "judge", "percent": PERCENT, "cap_usd": 1_000_000}
            assert deployment.api.put(f"/v1/projects/{judged}/judge", terms).status == 200
            result = load.ratio(
                f"Gateway rate with {kind}, judged to not", *stage.rates(targets).values(), at_least=0.85
            )
            scoring = deployment.api.get(f"/v1/projects/{judged}/judge")["scoring"]
            assert scoring["done"] > 19 * sum(scoring["skipped"].values()), f"the judge did not keep up: {scoring}"
            result.basis += f"; {scoring['done']:,} scored, {sum(scoring['skipped'].values())} skipped"
            deployment.api.delete(f"/v1/projects/{judged}/judge")
            yield result
    stage.publish(100, 20)


def _project(deployment: Deployment, project: str, cap: str | None) -> load.Target:
    deployment.api.put(f"/v1/projects/{project}", {})
    if cap:
        deployment.api.put(f"/v1/projects/{project}/budgets/main", {"cap_usd": cap})
    return target_on(deployment, CHAT, chats(), deployment.create_key("service", project))


class Models:
    """`weak` and `strong` answer right or wrong as the examples record. `judge` can tell, but errs now and then."""

    def __init__(self, examples: list[Example], seed: int) -> None:
        self.outcomes, self.seed = {each.prompt: each for each in examples}, seed
        self.port, self.judged, self.errors = free_port(), 0, 0

    async def answer(self, request: web.Request) -> web.Response:
        body = await request.json()
        model, text = body["model"], body["messages"][-1]["content"]
        if model == "judge":
            # Seeded by the answer, so that a run does not depend on the order in which calls arrive.
            answer = json.loads(text)["answer"]
            errs = Random(f"{self.seed} {answer}").random() < JUDGE_ERRS
            self.judged, self.errors = self.judged + 1, self.errors + errs
            said = json.dumps({"score": 10 * (answer.startswith("Right") != errs)})
        else:
            said = f"{'Right' if getattr(self.outcomes[text], model) else 'Wrong'} {crc32((model + text).encode())}"
        choice = {"index": 0, "message": {"role": "assistant", "content": said}, "finish_reason": "stop"}
        return web.json_response(
            {"choices": [choice], "usage": {"prompt_tokens": len(text) // 4, "completion_tokens": 9}}
        )


def _fold(example: Example) -> str:
    return f"fold-{crc32(example.prompt.encode()) % FOLDS}"


async def _send_all(deployment: Deployment, models: Models, examples: list[Example]) -> None:
    app = web.Application()
    app.router.add_post("/{provider}/chat/completions", models.answer)
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", models.port).start()
    async with aiohttp.ClientSession(deployment.url, headers={"x-api-key": deployment.key}) as session:

        async def ask(example: Example) -> None:
            body = {"model": "auto", "user": _fold(example), "messages": [{"role": "user", "content": example.prompt}]}
            async with session.post(CHAT, json=body, raise_for_status=True) as response:
                await response.read()

        for start in range(0, len(examples), _GROUP):
            await asyncio.gather(*map(ask, examples[start : start + _GROUP]))
            async with asyncio.timeout(120):
                while models.judged < 2 * min(start + _GROUP, len(examples)):
                    await asyncio.sleep(0.02)
    await runner.cleanup()


def _set_up(deployment: Deployment, port: int) -> None:
    prices = {"weak": 0.5, "strong": 10, "judge": 1}
    deployment.publish(
        {
            "providers": [{"id": name, "base_url": f"http://127.0.0.1:{port}/{name}"} for name in prices],
            "items": [
                {"id": name, "provider": name, "price": {"input": usd, "output": usd}} for name, usd in prices.items()
            ],
            "rules": [{"id": "everyone", "target": {"model": "strong"}}],
        }
    )
    terms = {"model": "judge", "percent": 100, "cap_usd": 1000, "learning": {"weak": "weak", "strong": "strong"}}
    assert (reply := deployment.api.put(JUDGE, terms)).status == 200, reply


def _train_without(deployment: Deployment, fold: str) -> dict:
    """The fold's examples are filed under another rule meanwhile, so that the router never sees them."""
    deployment.sql("UPDATE judge_example SET rule = CASE WHEN user_id = %s THEN 'unseen' ELSE 'everyone' END", (fold,))
    assert (reply := deployment.api.post(f"{JUDGE}/train", {"rule": "everyone"})).status == 202, reply
    waiting = "SELECT id FROM learning_training WHERE examples IS NOT NULL"
    eventually(lambda: not deployment.sql(waiting), 900, "the worker trains the router")
    trained = deployment.api.get(JUDGE)["trainings"][0]
    assert trained["router"], trained
    return trained


def loop(examples: list[Example], seed: int, at_least: float | None) -> Iterator[Result]:
    """Each prompt is ranked by a router that was trained without it, and held against the true outcomes."""
    models, ranks = Models(examples, seed), np.zeros(len(examples))
    with Deployment(services=True) as deployment:
        _set_up(deployment, models.port)
        asyncio.run(_send_all(deployment, models, examples))
        eventually(lambda: deployment.api.get(JUDGE)["comparing"]["done"] == len(examples), what="all are examples")
        folds = np.array([_fold(each) for each in examples])
        for fold in sorted(set(folds.tolist())):
            trained, unseen = _train_without(deployment, fold), np.flatnonzero(folds == fold)
            lines = "\n".join(json.dumps({"prompt": examples[row].prompt}) for row in unseen)
            scores = deployment.run("learn", "score", trained["router"], "-", input=lines).stdout.split()
            ranks[unseen] = rankdata(np.array(scores, dtype=float)) / len(scores)
            print(f"{fold}: APGR {trained['apgr']} by the judge's scores, and the offer {trained['offer']}", flush=True)
    yield Result("The judge's errors", 100 * models.errors / models.judged, "%", basis=f"of {models.judged:,} scores")
    gains = np.array([each.strong - each.weak for each in examples])
    yield apgr(f"APGR on {len(examples):,} unseen prompts", measure(np.array([ranks]), gains)[0], at_least)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--at-least", type=float, default=0.65, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="of the judge's errors; default: %(default)s")
    options = parser.parse_args()
    examples = read_examples(options.file.read_bytes(), options.file.name, "weak", "strong")
    distinct = list({each.prompt: each for each in examples}.values())
    return report(list(loop(distinct, options.seed, options.at_least)))


if __name__ == "__main__":
    sys.exit(main())
