"""The `model_list` of a LiteLLM proxy's config.yaml."""

import re
from collections import defaultdict
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from routingplane.core.errors import Invalid
from rules.catalog.prices import Catalogue
from rules.engine.document import Document, Item, Provider, Rates, Rule, parse, to_plain
from rules.engine.money import plain
from rules.engine.resolve import refuse, resolve
from rules.engine.vocabulary import AUTO, SYSTEM_PROVIDER, TIER_NAMES
from rules.files.importers import Imported
from rules.files.importers.litellm_vendors import (
    ENDPOINTS,
    PATHS,
    SELLERS,
    Settings,
    key_variable,
    mode_by_name,
    vendor_and_model,
)
from rules.files.policy_file import SWITCHES, errors_located, read_part
from rules.files.yaml_reader import read_tree
from rules.review.describe import series

GROUP_KEY = "model_group"

_CATEGORIES = {"chat": "llm", "completion": "llm", "responses": "llm", "image_generation": "image"}
_CATEGORIES |= {"video_generation": "video", "audio_speech": "audio", "audio_transcription": "audio"}
_COSTS = {
    "input_cost_per_token": "input",
    "output_cost_per_token": "output",
    "cache_read_input_token_cost": "cache_read",
    "cache_creation_input_token_cost": "cache_write",
}
_SUPPORTS = {"supports_function_calling": "tools", "supports_vision": "vision", "supports_reasoning": "reasoning"}
_CARRIED = {"model", "custom_llm_provider", "api_base", "api_key", "weight", "order", "id", "mode", *_COSTS, *_SUPPORTS}
_CARRIED |= {"max_input_tokens", "max_output_tokens", "base_model"}


class _Deployment(NamedTuple):
    place: str
    vendor: str
    model: str
    settings: Settings


def import_litellm(data: bytes, filename: str, catalogue: Catalogue | None = None) -> Imported:
    config = read_tree(data, filename)
    if not isinstance(config, dict) or not isinstance(config.get("model_list"), list):
        raise Invalid(f"{filename} has no model_list, so it is not a LiteLLM configuration.")
    with errors_located(data, filename):
        return _Importer(config, catalogue).run()


class _Importer:
    def __init__(self, config: Settings, catalogue: Catalogue | None) -> None:
        self.config, self.catalogue = config, catalogue
        self.document = Document(1)
        self.providers: dict[tuple[str, str, str], Provider] = {}
        self.provider_ids, self.item_ids = _Ids({SYSTEM_PROVIDER}), _Ids({AUTO, *TIER_NAMES})
        self.variables: set[str] = set()
        self.notes: list[str] = []

    def run(self) -> Imported:
        groups = self._groups()
        self.variables = {key_variable(each.vendor, each.settings) for group in groups.values() for each in group}
        self.item_ids.taken.update(groups)
        items = {name: self._items(name, group) for name, group in groups.items()}
        fallbacks = self._fallbacks(items)
        for name, group in groups.items():
            self._route(name, group, items[name], fallbacks.get(name, []))
        for section, value in self.config.items():
            names = (
                [f"{section}.{key}" for key in value if key != "fallbacks"] if isinstance(value, dict) else [section]
            )
            if section not in ("model_list", "credential_list") and value and names:
                self.notes.append(f"Not carried over: {', '.join(names)}.")
        self.document.providers = list(self.providers.values())
        self.document.items = [item for group in items.values() for item in group]
        if unpriced := [item.id for item in self.document.items if not (item.price and item.price.complete)]:
            self.notes.append(f"No price is known for {series(unpriced)}. Add one before using budgets.")
        if unable := [item.id for item in self.document.items if item.category == "llm" and not item.capabilities]:
            self.notes.append(
                f"No capabilities are listed for {series(unable)}. Add tools and vision where they apply."
            )
        # Parsed again for the limits on a whole document.
        return Imported(resolve(parse(to_plain(self.document))), list(dict.fromkeys(self.notes)))

    def _groups(self) -> dict[str, list[_Deployment]]:
        groups, credentials = defaultdict(list), self._credentials()
        for index, entry in enumerate(self.config["model_list"]):
            place = f"model_list[{index}]"
            name, params = _text(entry, "model_name", place), _mapping(entry, "litellm_params", place)
            model = _text(params, "model", f"{place}.litellm_params")
            given = _mapping(entry, "model_info", place) | params
            if (credential := str(given.get("litellm_credential_name"))) in credentials:
                given = credentials[credential] | given | {"litellm_credential_name": None}
            settings = {key: value for key, value in given.items() if value is not None}
            mode = str(settings.get("mode", mode_by_name(f"{model} {settings.get('base_model')}")))
            if "*" in name or "*" in model:
                self.notes.append(f"{name} is left out: it is a wildcard. List the models that you use.")
            elif model.startswith("os.environ/"):
                self.notes.append(f"{name} is left out: its model is in a variable. Write the model in the file.")
            elif model.startswith("auto_router/"):
                self.notes.append(f"{name} is left out: it is a router, not a model. Write rules in its place.")
            elif mode not in _CATEGORIES:
                self.notes.append(f"{name} is left out: nothing is routed to the mode {mode}.")
            else:
                groups[name].append(_Deployment(place, *vendor_and_model(model, settings), settings | {"mode": mode}))
        return groups

    def _credentials(self) -> dict[str, Settings]:
        entries = self.config.get("credential_list") or []
        if not isinstance(entries, list):
            raise refuse("Expected a list", "credential_list")
        places = ((entry, f"credential_list[{index}]") for index, entry in enumerate(entries))
        return {_text(each, "credential_name", at): _mapping(each, "credential_values", at) for each, at in places}

    def _items(self, name: str, group: list[_Deployment]) -> list[Item]:
        # Callers go on asking for the group's name wherever one item, or one model id, can stand for it.
        keeps_name = len(group) == 1 or (_is_one_model(group) and group[0].model != name)
        keeps_name = keeps_name and name != AUTO and name not in TIER_NAMES
        ids = [name if keeps_name and n == 0 else self.item_ids.new(f"{name}-{n + 1}") for n in range(len(group))]
        return [self._item(key, deployment) for key, deployment in zip(ids, group, strict=True)]

    def _item(self, key: str, deployment: _Deployment) -> Item:
        place, vendor, model, settings = deployment
        try:
            costs = {ours: Decimal(plain(settings[name], name)) for name, ours in _COSTS.items() if name in settings}
            fields = {
                "id": key,
                "provider": self._provider(key, vendor, settings),
                "model": model,
                "category": _CATEGORIES[settings["mode"]],
                "context_window": settings.get("max_input_tokens"),
                "max_output": settings.get("max_output_tokens"),
                "capabilities": [
                    our for name, our in _SUPPORTS.items() if SWITCHES.get(str(settings.get(name)).lower())
                ],
                "order": settings.get("order", 0),
                "price": {name: str(cost * 10**6) for name, cost in costs.items()},
            }
            item = read_part(fields, Item)
        except ValueError as error:
            raise refuse(str(error), place) from None
        except Invalid as error:
            raise Invalid(error.message, place) from None
        if not item.price and (price := self._listed_price(deployment)):
            item.price = price
            self.notes.append("Prices that the file does not give come from the genai-prices catalogue.")
        if lost := [name for name in settings if name not in _CARRIED]:
            self.notes.append(f"{key}: {', '.join(lost)} had no counterpart.")
        return item

    def _listed_price(self, deployment: _Deployment) -> Rates | None:
        if not self.catalogue:
            return None
        vendor, address = deployment.vendor, str(deployment.settings.get("api_base", ""))
        # With an address of its own, "openai/" names a protocol, and says nothing of who sends the bill.
        known = "" if address and vendor in ENDPOINTS else SELLERS.get(vendor, vendor)
        seller = self.catalogue.seller_of(known, address)
        # An Azure deployment has a name of its owner's choosing.
        model = str(deployment.settings.get("base_model", deployment.model)).removeprefix(f"{vendor}/")
        listing = self.catalogue.find(seller, model) if seller else None
        return read_part(listing.price, Rates) if listing and listing.price else None

    def _provider(self, item: str, vendor: str, settings: Settings) -> str:
        address = self._address(item, vendor, str(settings.get("api_base", "")))
        variable = key_variable(vendor, settings)
        # Deployments with different keys are different accounts, even where neither key can be carried over.
        identity = vendor, address or str(settings.get("api_base", "")), variable or str(settings.get("api_key", ""))
        if identity not in self.providers:
            key = self.provider_ids.new(vendor)
            if "api_key" in settings and not variable:
                variable = self._new_variable(key, elsewhere=address != ENDPOINTS.get(vendor, address))
                self.notes.append(f"The api_key of {item} was not copied. Put it in the variable {variable}.")
            if not address:
                self.notes.append(f"The provider {key} has no base_url. The gateway needs an OpenAI-compatible one.")
            self.providers[identity] = read_part({"id": key, "base_url": address, "api_key_env": variable}, Provider)
        return self.providers[identity].id

    def _new_variable(self, provider: str, *, elsewhere: bool) -> str:
        """Never one that may already hold another account's key, which would then be sent to this provider."""
        stem = re.sub(r"\W", "_", provider.upper()) + ("_CUSTOM" if elsewhere else "")
        names = (f"{stem}_{number}_API_KEY" if number > 1 else f"{stem}_API_KEY" for number in count(1))
        self.variables.add(name := next(each for each in names if each not in self.variables))
        return name

    def _address(self, item: str, vendor: str, given: str) -> str:
        if not given:
            return ENDPOINTS.get(vendor, "")
        parts = urlsplit(given)
        if parts.scheme not in ("http", "https"):
            self.notes.append(f"The api_base of {item} is not an address, so it was not copied.")
            return ""
        if "@" in parts.netloc or parts.query:
            self.notes.append(
                f"The api_base of {item} was copied without its credentials or query, which may hold a key."
            )
        path = parts.path.rstrip("/") or PATHS.get(vendor, "")
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"

    def _fallbacks(self, items: dict[str, list[Item]]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for section in ("litellm_settings", "router_settings"):
            entries = _mapping(self.config, section, "").get("fallbacks") or []
            if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
                raise refuse("Expected a list such as [{gpt-4o: [claude]}]", f"{section}.fallbacks")
            for name, others in (pair for entry in entries for pair in entry.items()):
                groups = [str(each) for each in (others if isinstance(others, list) else [others])]
                if unknown := [each for each in (name, *groups) if each not in items]:
                    self.notes.append(f"The fallbacks of {name} mention {series(unknown)}, which was not imported.")
                found[name] = [item.id for each in groups for item in items.get(each, ())]
        return found

    def _route(self, name: str, group: list[_Deployment], items: list[Item], fallbacks: list[str]) -> None:
        if name in TIER_NAMES:
            self.document.tiers[TIER_NAMES[name]] = items[0].id
            self.notes.append(f"{name} is the name of a tier, which now gives {items[0].id}.")
        if _is_one_model(group) and len(group) > 1:
            self.notes.append(
                f"{name} became {len(items)} items that share the model id {items[0].model}. "
                "Asking for that id gives the first that fits, with the others as its fallbacks."
            )
        if _is_one_model(group) and not fallbacks and name != AUTO:
            return
        if items[0].category != "llm":
            self.notes.append(f"{name} has no rule, since {items[0].category} is never routed. Ask for {items[0].id}.")
            return
        # LiteLLM's shuffle weighs by the first of these that any deployment has, and gives the others nothing.
        columns = ([each.settings.get(key, "0") for each in group] for key in ("weight", "rpm", "tpm"))
        weights = next((each for each in columns if any(str(one).strip("0.") for one in each)), ["1"] * len(group))
        arms = [{"model": item.id, "weight": weight} for item, weight in zip(items, weights, strict=True)]
        target: Settings = {"weights": arms} if len(arms) > 1 else {"model": items[0].id}
        if fallbacks:
            target["fallbacks"] = [*(item.id for item in items if len(items) > 1), *fallbacks]
        rule: Settings = {"id": name, "target": target | {"allowReasoning": True}}
        if name != AUTO:
            rule |= {"priority": 1, "condition": {"metadata": {GROUP_KEY: [name]}}}
            self.notes.append(f'{name} became a rule. Ask for the model auto, with the metadata {GROUP_KEY}: "{name}".')
        try:
            self.document.rules.append(read_part(rule, Rule))
        except Invalid as error:
            raise Invalid(error.message, group[0].place) from None


class _Ids:
    def __init__(self, taken: set[str]) -> None:
        self.taken = taken
        self._last: dict[str, int] = defaultdict(lambda: 1)

    def new(self, wanted: str) -> str:
        key = wanted
        while key in self.taken:
            self._last[wanted] += 1
            key = f"{wanted}-{self._last[wanted]}"
        self.taken.add(key)
        return key


def _is_one_model(group: list[_Deployment]) -> bool:
    """Whether the group can do without a rule: one model id, and no split that was asked for."""
    weighted = any("weight" in each.settings for each in group)
    return len(group) == 1 or (len({each.model for each in group}) == 1 and not weighted)


def _mapping(parent: Settings, key: str, place: str) -> Settings:
    value = parent.get(key) or {}
    if not isinstance(value, dict):
        raise refuse("Expected a mapping", f"{place}.{key}" if place else key)
    return value


def _text(parent: Any, key: str, place: str) -> str:
    value = parent.get(key) if isinstance(parent, dict) else None
    if not value or not isinstance(value, str):
        raise refuse(f"Missing field `{key}`", place)
    return value
