import json

from rules.catalog.prices import catalogue
from rules.engine.decide import decide
from rules.engine.request import Facts, Request
from rules.files.importers.litellm import import_litellm
from tests.rules.policies import NOW, SAMPLES

CONFIG = (SAMPLES / "litellm.yaml").read_bytes()


def run(data=CONFIG):
    return import_litellm(data, "config.yaml", catalogue())


def ask(policy, seed="s", facts=None, **request):
    return decide(policy, Request(**request), Facts(seed, NOW, **facts or {}))


def tries(decision):
    return [each.item for each in (decision.selected, *decision.fallbacks)]


def imported(*deployments, group=None, environment=None, **sections):
    entries = [{"model_name": group or f"m{n}", "litellm_params": each} for n, each in enumerate(deployments)]
    config = json.dumps({"model_list": entries, **sections}).encode()
    return import_litellm(config, "config.json", catalogue(), environment=environment)


def named(policy, key):
    return next(item for item in policy.items if item.id == key)
