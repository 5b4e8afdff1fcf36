"""The entries of `model_list`, each with every setting that applies to it."""

import re
from typing import NamedTuple

from rules.files.importers.litellm.config import VARIABLE, Config, Place, Settings

# LiteLLM's choice of vendor for a model that is named without one.
_VENDORS = {
    "anthropic": r"^claude",
    "vertex_ai": r"^gemini",
    "bedrock": r"^([a-z-]+\.)?(amazon|anthropic|cohere|meta|mistral)\.",
}
# These choose one of a vendor's APIs, and are no part of the model's id.
_API = re.compile(r"^(converse|converse_like|invoke|responses|o_series|gpt5_series)/")
_PARTS = ("model_name", "litellm_params", "model_info")


class Deployment(NamedTuple):
    """`name` is its group's. `target` is the `model` of its `litellm_params`, vendor and all."""

    name: str
    target: str
    settings: Settings
    place: Place

    @property
    def vendor(self) -> str:
        prefix, slash, _ = self.target.partition("/")
        by_name = (vendor for vendor, names in _VENDORS.items() if re.search(names, self.target, re.IGNORECASE))
        return str(self.settings.get("custom_llm_provider") or (prefix if slash else next(by_name, "openai")))

    @property
    def model(self) -> str:
        return _API.sub("", self.target.removeprefix(f"{self.vendor}/"))

    @property
    def base_model(self) -> str:
        """An Azure deployment has a name of its owner's choosing, and this says which model is behind it."""
        return str(self.settings.get("base_model", self.model)).removeprefix(f"{self.vendor}/")


def read_deployments(config: Config) -> list[Deployment]:
    credentials = {
        entry.require("credential_name"): entry.get("credential_values").mapping()
        for entry in config.lists["credential_list"]
    }
    shared = config.setting("default_litellm_params").mapping()
    shared.setdefault("num_retries", config.setting("num_retries").raw)
    shared.setdefault("max_parallel_requests", config.setting("default_max_parallel_requests").raw)
    deployments = []
    for entry in config.lists["model_list"]:
        name, params = entry.require("model_name"), entry.get("litellm_params")
        beside = {key: value for key, value in entry.mapping().items() if key not in _PARTS}
        own = _given(beside) | _given(entry.get("model_info").mapping()) | _given(params.mapping())
        if (credential := str(own.get("litellm_credential_name"))) in credentials:
            del own["litellm_credential_name"]
            own = _given(credentials[credential]) | own
        target = config.resolved(written := params.require("model"))
        if not target:
            config.notes.add(f"{name} is left out: its model is in {written.removeprefix(VARIABLE)}, which is not set.")
        elif target.startswith("auto_router/"):
            config.notes.add(f"{name} is left out: it is a router, not a model. Make it a virtual model with rules.")
        else:
            deployments.append(Deployment(config.resolved(name) or name, target, _given(shared) | own, entry.place))
    return deployments


def _given(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if value is not None}
