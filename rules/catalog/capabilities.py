"""What a model can do, and its limits, from the copy of models.dev that the models-dev package holds."""

import re
from functools import cache
from os.path import commonprefix
from typing import NamedTuple

import models_dev

from rules.engine.vocabulary import Capability, Category

# A maker's own entry is more reliable than a reseller's.
_MAKERS = ("openai", "anthropic", "google", "mistral", "deepseek", "xai", "moonshotai", "zai", "cohere", "alibaba")
_HOSTS = ("amazon-bedrock", "azure", "google-vertex", "groq", "togetherai", "fireworks-ai", "perplexity", "openrouter")
_HOST_PREFIX = re.compile(r"^(ft:|.*/)?([a-z-]+\.)*(?=[a-z])")
_RELEASE = re.compile(r"(-(\d{8}|\d{4}-\d\d-\d\d|latest))?(-v\d+(?=:)|(?<=\d)-v1)?([@:].*)?$")
# models.dev lists embedding and speech-to-text models as giving text, and does not list every model.
_CATEGORY_NAMES: dict[Category, str] = {
    "embedding": r"embed|^voyage|\b(bge|gte|e5)-",
    "image": r"dall-e|-image\b|imagen|stable-diffusion|\bflux\b|nano-banana|nova-canvas",
    "audio": r"whisper|transcribe|\btts\b",
    "video": r"\b(sora|veo)\b|nova-reel",
}
_NO_CATEGORY = re.compile(r"rerank|moderation|\bocr\b|realtime|\blive\b", re.IGNORECASE)


class Traits(NamedTuple):
    """`like` names an earlier model whose capabilities stand in, where this one is too new to be listed."""

    category: Category
    capabilities: list[Capability] | None = None
    context_window: int | None = None
    max_output: int | None = None
    like: str = ""


def traits_of(model_id: str, listed_as: str = "", *, guess: bool = False) -> Traits:
    """`capabilities` is None where nothing is known. `guess` is for a name that is known to be a real model's."""
    named = next((kind for kind, names in _CATEGORY_NAMES.items() if re.search(names, model_id, re.IGNORECASE)), None)
    name = _plain_name(model_id)
    model = _sold_by(listed_as).get(model_id) or _by_plain_name().get(name)
    category = named or (_category(model) if model else "llm")
    if category != "llm":
        # The output limit of an embedding model is the length of its vectors.
        return Traits(category, [], model.limit.context or None if model and category == "embedding" else None)
    if model:
        return Traits(category, _capabilities(model), model.limit.context or None, model.limit.output or None)
    if guess and (earlier := _predecessor(name)):
        return Traits(category, _capabilities(earlier), like=earlier.id)
    return Traits(category)


def can_be_routed(model_id: str) -> bool:
    """False for rerankers and the like, which belong to no category."""
    return not _NO_CATEGORY.search(model_id)


def names_listed_as(provider: str) -> list[str]:
    return [name for name, model in _sold_by(provider).items() if model.status != "deprecated"]


def _category(model: models_dev.Model) -> Category:
    gives = model.modalities.output
    return next((kind for kind in _CATEGORY_NAMES if kind in gives and "text" not in gives), "llm")


def _capabilities(model: models_dev.Model) -> list[Capability]:
    has: dict[Capability, bool] = {
        "tools": model.tool_call,
        "vision": "image" in model.modalities.input,
        "reasoning": model.reasoning,
    }
    return [name for name, there in has.items() if there]


def _plain_name(model_id: str) -> str:
    """The same for `claude-sonnet-4-5` and `us.anthropic.claude-sonnet-4-5-20250929-v1:0`."""
    name = _RELEASE.sub("", _HOST_PREFIX.sub("", model_id.lower()))
    return name.replace(".", "-").replace("gpt-35", "gpt-3-5")


def _version(name: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"(?<!\d)\d{1,2}(?![\db])", name)[:2])


def _predecessor(name: str) -> models_dev.Model | None:
    """The newest of the same maker's language models with a lower version, and a name that starts most alike."""
    words, version = name.split("-"), _version(name)
    ranked = [
        (len(commonprefix([words, other.split("-")])), _version(other), -len(other), model.id, model)
        for other, model in _makers_models()
        if other.split("-")[0] == words[0] and () < _version(other) <= version
    ]
    return max(ranked, key=lambda entry: entry[:-1])[-1] if ranked else None


@cache
def _makers_models() -> list[tuple[str, models_dev.Model]]:
    listed = (model for maker in _MAKERS for model in _sold_by(maker).values())
    return [(_plain_name(model.id), model) for model in listed if traits_of(model.id).category == "llm"]


@cache
def _sold_by(provider: str) -> dict[str, models_dev.Model]:
    return next((dict(each.models) for each in models_dev.providers() if each.id == provider), {})


@cache
def _by_plain_name() -> dict[str, models_dev.Model]:
    index: dict[str, models_dev.Model] = {}
    for provider in (*_MAKERS, *_HOSTS):
        # An undated id first, since it stands for the current release.
        for model in sorted(_sold_by(provider).values(), key=lambda each: len(each.id)):
            index.setdefault(_plain_name(model.id), model)
    return index
