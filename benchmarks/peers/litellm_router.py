"""Runs in LiteLLM's environment. For each count read from standard input, prints the microseconds of one pick."""

import sys
import time

from litellm import Router

deployments = [
    {"model_name": "auto", "litellm_params": {"model": f"openai/model-{number}", "api_key": "unused"}}
    for number in range(20)
]
router = Router(model_list=deployments)
messages = [{"role": "user", "content": "Summarise the open tickets and suggest what to do next."}]

for line in sys.stdin:
    count, started = int(line), time.perf_counter()
    for _ in range(count):
        router.get_available_deployment("auto", messages=messages)
    print((time.perf_counter() - started) / count * 1e6, flush=True)
