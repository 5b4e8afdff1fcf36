"""The benchmarks' provider, with a judge that gives every answer an 8. `python -m benchmarks.judge_provider PORT`."""

import json
import sys

import uvloop

from benchmarks import provider

PATH = "/judge/v1"

if __name__ == "__main__":
    message = {"role": "assistant", "content": '{"reason": "It is right.", "score": 8}'}
    verdict = {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}], "usage": provider.USAGE}
    provider.ANSWERS[f"{PATH}/chat/completions".encode()] = provider.Answers(json.dumps(verdict), lambda words: [])
    uvloop.run(provider.serve(int(sys.argv[1])))
