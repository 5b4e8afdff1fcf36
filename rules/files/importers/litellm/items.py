"""A deployment as an item. The catalogue fills in what LiteLLM would look up in its own."""

import re
from typing import Any

from rules.catalog.capabilities import Traits, can_be_routed, traits_of
from rules.catalog.prices import Catalogue, Listing, describe
from rules.engine.document import Item, Provider
from rules.engine.vocabulary import EFFORTS, Category, Effort
from rules.files.importers.litellm import costs, providers
from rules.files.importers.litellm.addresses import wants_responses
from rules.files.importers.litellm.config import Notes, Settings
from rules.files.importers.litellm.deployments import Deployment
from rules.files.importers.litellm.providers import Providers
from rules.files.importers.litellm.vendors import preset_for
from rules.files.policy_file import SWITCHES, read_part

_CATEGORIES: dict[str, Category] = {
    "chat": "llm",
    "completion": "llm",
    "responses": "llm",
    "embedding": "embedding",
    "image_generation": "image",
    "image_edit": "image",
    "video_generation": "video",
    "audio_speech": "audio",
    "audio_transcription": "audio",
}
_SUPPORTS = {"supports_function_calling": "tools", "supports_vision": "vision", "supports_reasoning": "reasoning"}
_LIMITS = {"rpm": "rpm", "tpm": "tpm", "max_parallel_requests": "max_parallel"}
# Later Claude models reason without being asked.
_THINKS_IF_ASKED = re.compile(r"claude-([a-z]+-)?[34]\b")
_CARRIED = {"model", "custom_llm_provider", "base_model", "id", "mode", "weight", "order", "tags", "reasoning_effort"}
_CARRIED |= {"max_input_tokens", "max_output_tokens", *_SUPPORTS, *_LIMITS, *providers.SETTINGS}


def category_of(deployment: Deployment) -> Category | None:
    """None for a reranker and the like, to which nothing is routed."""
    if "mode" in deployment.settings:
        return _CATEGORIES.get(str(deployment.settings["mode"]))
    if not can_be_routed(deployment.base_model):
        return None
    return "embedding" if deployment.vendor == "voyage" else traits_of(deployment.base_model).category


class Items:
    def __init__(self, providers: Providers, catalogue: Catalogue, notes: Notes) -> None:
        self._providers, self._catalogue, self._notes = providers, catalogue, notes
        self._made: list[Item] = []

    def make(self, key: str, deployment: Deployment) -> Item:
        settings, category = deployment.settings, category_of(deployment) or "llm"
        with deployment.place.blamed():
            provider = self._providers.of(deployment)
            listing = self._listing(deployment, provider)
            preset = preset_for(deployment.vendor, deployment.model)
            traits = describe(deployment.base_model, listing, preset.listed_as if preset else "")
            fields = {
                "id": key,
                "provider": provider.id,
                "model": deployment.model,
                "category": category,
                "capabilities": self._capabilities(key, settings, traits) if category == "llm" else [],
                "tags": settings.get("tags", []),
                "order": settings.get("order", 0),
                "protocol": "responses" if wants_responses(deployment) else None,
                "price": costs.price_of(settings, category, listing.price if listing else None),
            }
            # To LiteLLM a limit of zero is none.
            limits = {ours: _count(settings, name) or None for name, ours in _LIMITS.items()}
            item = read_part(fields | limits | _sizes(settings, category, traits), Item)
        if "reasoning" in item.capabilities:
            item.effort = _effort(deployment)
        if lost := [name for name in settings if name not in _CARRIED and not costs.is_carried(name, category)]:
            self._notes.add(f"{{}}: {', '.join(lost)} had no counterpart.", key)
        self._made.append(item)
        return item

    def sum_up(self) -> None:
        for item in self._made:
            if not (item.price and item.price.complete):
                self._notes.add("No price is known for {}. Add one before using budgets.", item.id)
            if "reasoning" in item.capabilities and not item.effort:
                self._notes.add("Where a request sets no reasoning effort, medium is now sent to {}.", item.id)
            if item.rpm or item.tpm:
                self._notes.add("rpm and tpm are now limits, where LiteLLM by default only splits load by them.")
            if item.category in ("image", "audio", "video"):
                self._notes.add("The gateway has no route for images, audio or video. /v1/route serves {}.", item.id)

    def _listing(self, deployment: Deployment, provider: Provider) -> Listing | None:
        preset = preset_for(deployment.vendor, deployment.model)
        # At another address, "openai/" names a protocol, and says nothing of who sends the bill.
        seller_id = (preset.seller if preset else deployment.vendor) if deployment.vendor != "openai" else ""
        seller = self._catalogue.seller_of(seller_id, provider.base_url)
        return self._catalogue.find(seller, deployment.base_model) if seller else None

    def _capabilities(self, key: str, settings: Settings, traits: Traits) -> list[str]:
        # LiteLLM passes tools on to any model, and so they are refused here only if the file says so.
        able = {"tools", *(["vision"] if traits.capabilities is None else traits.capabilities)}
        if "reasoning_effort" in settings or "thinking" in settings:
            able.add("reasoning")
        stated = {ours: SWITCHES.get(str(settings.get(name)).lower()) for name, ours in _SUPPORTS.items()}
        if traits.like:
            self._notes.add("Too new for the catalogue, and given the capabilities of an earlier model: {}.", key)
        elif traits.capabilities is None and None in stated.values():
            self._notes.add("Not in the catalogue, and taken to have tools and vision but no reasoning: {}.", key)
        return [name for name, says in stated.items() if (name in able if says is None else says)]


def _effort(deployment: Deployment) -> Effort | None:
    """The effort that keeps its answers as they were, for requests that set none."""
    if stated := next((each for each in EFFORTS if each == deployment.settings.get("reasoning_effort")), None):
        return stated
    return "none" if _THINKS_IF_ASKED.search(deployment.base_model) and "thinking" not in deployment.settings else None


def _sizes(settings: Settings, category: str, traits: Traits) -> dict[str, Any]:
    """A window holds the input and the output together, where `max_input_tokens` bounds the input alone."""
    window, most_input = traits.context_window, _count(settings, "max_input_tokens")
    if category != "llm":
        return {"context_window": (most_input or window) if category == "embedding" else None}
    most_output = _count(settings, "max_output_tokens") or traits.max_output
    if most_input and window and most_input <= window:
        window = min(window, most_input + (most_output or window))
    elif most_input:
        window = most_input + most_output if most_output else None
    return {"context_window": window, "max_output": most_output}


def _count(settings: Settings, name: str) -> int:
    if not (found := re.fullmatch(r"(\d[\d_]{0,14})(\.0*)?", str(settings.get(name, 0)))):
        raise ValueError(f"`{name}` must be a whole number")
    return int(found[1].replace("_", ""))
