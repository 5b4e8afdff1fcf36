"""The address and the protocols with which LiteLLM would call a deployment."""

import re
from typing import NamedTuple
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from rules.catalog.presets import BLANKS as PATTERNS
from rules.catalog.presets import Preset, preset_at
from rules.engine.vocabulary import Protocol
from rules.files.importers.litellm import vendors
from rules.files.importers.litellm.config import VARIABLE, Config
from rules.files.importers.litellm.deployments import Deployment

_ENDPOINT = re.compile(r"/(chat/completions|responses|messages|embeddings)$")
_AZURE_PATH = re.compile(r"/(openai|anthropic|models)(/.*)?$")
_AZURE_V1 = ("", "v1", "preview", "latest")
_CLOUD_OF = {"aws": "bedrock", "google": "google"}
SETTINGS = {"api_base", "base_url", "aws_bedrock_runtime_endpoint", "api_version"}
SETTINGS |= {name for names, _ in vendors.BLANKS.values() for name in names}


class Address(NamedTuple):
    """`url` is empty where it could not be worked out, and `missing` then says why."""

    url: str
    protocols: tuple[Protocol, ...] = ("chat",)
    region: str = ""
    missing: str = ""


def address_of(deployment: Deployment, preset: Preset | None, config: Config) -> Address:
    cloud = _CLOUD_OF.get(preset.auth, "") if preset else ""
    values = {"region": vendors.USUAL_REGIONS[cloud]} if cloud else dict(preset.usual) if preset else {}
    for (whose, blank), (names, variables) in vendors.BLANKS.items():
        if whose == cloud and (value := _lookup(deployment, names, variables, config)) is not None:
            values[blank] = value if re.fullmatch(PATTERNS[blank], value) else ""
    region, protocols = values.get("region", ""), preset.protocols if preset else ("chat",)
    names = ("api_base", "base_url", "aws_bedrock_runtime_endpoint")
    given = _lookup(deployment, names, vendors.address_variables(deployment.vendor), config)
    if given is not None:
        if (parts := urlsplit(given)).scheme not in ("http", "https") or not parts.hostname:
            return Address("", protocols, region, "its api_base is not an address, or is a variable that is not set")
        return _given_address(deployment, preset, given, config)._replace(region=region)
    if not preset:
        return Address("", protocols, missing=f"no address is known for {deployment.vendor}")
    if unknown := [blank for blank in preset.blanks if not values.get(blank)]:
        return Address("", protocols, region, f"its {'api_base' if 'resource' in unknown else unknown[0]} is not set")
    url = preset.base_url(values)
    if preset.id == "vertex" and "/" in deployment.model:
        # Vertex serves open models, whose ids start with their maker, through an OpenAI-compatible endpoint.
        return Address(url.replace("/publishers/google", "/endpoints/openapi"), region=region)
    return Address(url, protocols, region)


def _lookup(deployment: Deployment, names: tuple[str, ...], variables: tuple[str, ...], config: Config) -> str | None:
    """None where nothing says. Empty where the file names a variable that is not set."""
    for name in names:
        if written := str(deployment.settings.get(name, "")):
            if not (value := config.resolved(written)):
                config.notes.add("Not set here: {}. Import again with them set.", written.removeprefix(VARIABLE))
            return value
    for variable in variables:
        if value := config.environment.get(variable, "").strip():
            config.notes.add("Read from the environment, as LiteLLM would: {}.", variable)
            return value
    return None


def _given_address(deployment: Deployment, preset: Preset | None, given: str, config: Config) -> Address:
    parts = urlsplit(given)
    query = parse_qs(parts.query)
    if "@" in parts.netloc or query.keys() - {"api-version"}:
        sentence = "The api_base of {} was copied without its credentials or query, which may hold a key."
        config.notes.add(sentence, deployment.name)
    origin, path = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", _ENDPOINT.sub("", parts.path.rstrip("/"))
    if not preset:
        return Address(origin + path)
    if preset.seller == "azure":
        version = _lookup(deployment, ("api_version",), ("AZURE_API_VERSION",), config)
        return _azure(deployment, preset, origin, path, query.get("api-version", [version or ""])[0])
    if preset.id == "anthropic" or (preset.id in ("ollama", "vllm", "lmstudio", "llamacpp") and not path):
        path = path.removesuffix("/v1") + "/v1"
    if preset.id == "openai" and preset_at(origin + path) is not preset:
        # At any other address, "openai/" means a compatible server, of which only chat can be expected.
        return Address(origin + path)
    return Address(origin + path, preset.protocols)


def _azure(deployment: Deployment, preset: Preset, origin: str, path: str, version: str) -> Address:
    root = origin + _AZURE_PATH.sub("", path)
    if preset.id == "azure-claude":
        return Address(f"{root}/anthropic/v1", preset.protocols)
    if preset.id == "azure-foundry" and not origin.endswith(".services.ai.azure.com"):
        # A serverless endpoint, which serves one model.
        return Address(origin + path)
    named = re.search(r"/openai/deployments/([^/]+)", path)
    if preset.id == "azure-foundry" or version in _AZURE_V1 or wants_responses(deployment):
        return Address(f"{root}/openai/v1", ("chat", "responses"))
    if not re.fullmatch(r"\d{4}-\d\d-\d\d(-\w+)?", version):
        raise ValueError("`api_version` must be spelt as Azure does, such as 2024-10-21")
    name = named[1] if named else quote(deployment.model, safe="")
    return Address(f"{root}/openai/deployments/{name}?{urlencode({'api-version': version})}")


def wants_responses(deployment: Deployment) -> bool:
    """Whether the file, or OpenAI itself, allows this model the Responses API alone."""
    if deployment.settings.get("mode") == "responses" or "responses/" in deployment.target:
        return True
    theirs = deployment.vendor == "azure" or (deployment.vendor == "openai" and "api_base" not in deployment.settings)
    return theirs and bool(re.search(r"codex|^(gpt-[\d.]+|o\d)-pro\b|deep-research", deployment.base_model))
