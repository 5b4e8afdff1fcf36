"""Refly's `provider_items` and `auto_model_routing_rules` tables, exported as CSV or JSON."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from routingplane.core.errors import Invalid
from rules.engine.document import Condition, Document, Item, Provider, Rule, Target, parse, to_plain
from rules.engine.money import plain
from rules.engine.resolve import Names, resolve
from rules.engine.vocabulary import AUTO, ROUTED_SCENES, SYSTEM_PROVIDER, TIER_NAMES
from rules.files.importers import Imported
from rules.files.policy_file import SWITCHES, read_part
from rules.files.tabular import TableError, read_rows
from rules.files.yaml_reader import read_tree, where
from rules.review.describe import series

File = tuple[bytes, str]
Row = dict[str, Any]

_ITEM_COLUMNS = ("item_id", "provider_id", "config")
_RULE_COLUMNS = ("rule_id", "target")
_UNITS_PER_MILLION = {"1m_tokens": 1, "5k_tokens": 200}
_COSTS = {"inputCost": "input", "outputCost": "output", "cacheReadCost": "cache_read", "cacheWriteCost": "cache_write"}
_CAPABILITIES = {"functionCall": "tools", "vision": "vision", "reasoning": "reasoning"}
_CONFIG = ("modelId", "modelName", "contextLimit", "maxOutput", "capabilities")
# As PostgreSQL, SQLite and spreadsheets spell them.
_NULLS = ("", "null", "\\n", "[null]")
_SWITCHES = SWITCHES | {"t": True, "1": True, "y": True, "f": False, "0": False, "n": False}
# DBeaver puts the rows of a JSON export under the name of their table or query.
_WRAPPED = re.compile(rb'(?:\xef\xbb\xbf)?(\s*)\{(\s*)"(?:[^"\\]|\\.)*+"\s*:(\s*\[.*\])\s*\}\s*', re.DOTALL)


def import_refly(items: File, rules: File | None = None) -> Imported:
    """A value that cannot be read is an error. A row that has no counterpart here is left out, with a note."""
    importer = _Importer()
    importer.read(items, _ITEM_COLUMNS, importer.add_item)
    if not importer.items:
        raise Invalid(" ".join([f"{items[1]} has no item that can be imported.", *importer.notes[:3]]))
    if rules:
        importer.names = Names(sorted(importer.items.values(), key=_preference))
        importer.read(rules, _RULE_COLUMNS, importer.add_rule)
    return importer.finish()


class _Importer:
    def __init__(self) -> None:
        self.items: dict[str, Item] = {}
        self.rules: dict[str, Rule] = {}
        self.names = Names(())
        self.notes: list[str] = []
        self.place = ""

    def note(self, text: str) -> None:
        self.notes.append(f"{self.place}: {text}")

    def read(self, file: File, columns: tuple[str, ...], add: Callable[[str, Row], None]) -> None:
        data, filename = file
        if wrapped := _WRAPPED.fullmatch(data):
            data = b"".join(wrapped.groups())
        seen = set()
        try:
            for line, cells in read_rows(data, filename, columns):
                self.place = where(filename, line)
                row = {name: value for name, cell in cells.items() if (value := _value(cell)) is not None}
                if not (key := str(row.get(columns[0], ""))):
                    raise Invalid(f"{columns[0]} is empty.")
                if "deleted_at" in row:
                    self.note(f"{key} is left out: it was deleted.")
                elif key in seen:
                    raise Invalid(f'The {columns[0]} "{key[:80]}" is used twice.')
                else:
                    seen.add(key)
                    add(key, row)
        except TableError as error:
            raise Invalid(str(error)) from None
        except Invalid as error:
            raise Invalid(f"{self.place}: {error.message}", error.param) from None

    def add_item(self, key: str, row: Row) -> None:
        config = _object(row, "config")
        capabilities = _object(config, "capabilities")
        has = [name for name in capabilities if _switch(capabilities, name, False, strict=False)]
        category = str(row.get("category", "llm")).lower()
        if category == "mediageneration":
            category = next((name for name in ("image", "video", "audio") if name in has), category)
        if category not in ("llm", "image", "video", "audio"):
            return self.note(f"{key} is left out: nothing is routed to the category {row['category']}.")
        if not (model := config.get("modelId")):
            return self.note(f"{key} is left out: its config has no modelId.")
        if key in TIER_NAMES or (key == AUTO and model != AUTO):
            return self.note(f"{key} is left out: that id is reserved. Add it under another.")
        fields: Row = {"name": str(row.get("name", "")), "credits": self._credits(key, _object(row, "credit_billing"))}
        if model == AUTO:
            if "global_item_id" in row:
                return self.note(f"{key} is left out: it is one user's copy of Auto.")
            if AUTO in self.items:
                return self.note(f"{key} is left out: there is only one Auto.")
            self.items[AUTO] = read_part({"id": AUTO, "provider": SYSTEM_PROVIDER, **fields}, Item)
            return None if key == AUTO else self.note(f'{key} is Auto, whose id is now "auto".')
        if "provider_id" not in row:
            raise Invalid("provider_id is empty.")
        provider = str(row["provider_id"])
        fields |= {
            "id": key,
            "provider": f"refly-{provider}" if provider == SYSTEM_PROVIDER else provider,
            "model": model,
            "category": category,
            # Refly writes 0 for a limit that is not known.
            "context_window": None if config.get("contextLimit") in (0, "0") else config.get("contextLimit"),
            "max_output": None if config.get("maxOutput") in (0, "0") else config.get("maxOutput"),
            "capabilities": [_CAPABILITIES[name] for name in has if name in _CAPABILITIES],
            "only_for": {"users": [str(row["uid"])]} if "uid" in row else None,
            "order": row.get("order", 0),
            "enabled": _switch(row, "enabled", True),
        }
        self.items[key] = read_part(fields, Item)
        lost = [name for name, value in config.items() if name not in _CONFIG and value]
        lost += [f"capabilities.{name}" for name in has if name not in _CAPABILITIES and name != category]
        return self.note(f"{key}: {series(lost)} had no counterpart.") if lost else None

    def _credits(self, key: str, billing: Row) -> dict[str, str] | None:
        if not billing:
            return None
        factor = _UNITS_PER_MILLION.get(str(billing.get("unit")).lower())
        if not factor or billing.get("inputCost") is None or billing.get("outputCost") is None:
            self.note(
                f"{key} has no credits: they need an inputCost, an outputCost and a unit of 1m_tokens or 5k_tokens."
            )
            return None
        if lost := [n for n, value in billing.items() if n not in (*_COSTS, "unit") and value not in (None, 0, "0")]:
            self.note(f"{key}: {series(lost)} of credit_billing had no counterpart.")
        try:
            given = {name: plain(billing[name], name) for name in _COSTS if billing.get(name) is not None}
        except ValueError as error:
            raise Invalid(f"{error} (in credit_billing).") from None
        return {_COSTS[name]: str(Decimal(cost) * factor) for name, cost in given.items()}

    def add_rule(self, key: str, row: Row) -> None:
        condition, target = _object(row, "condition"), _object(row, "target")
        scene = str(row.get("scene", "")).lower()
        if scene and scene not in ROUTED_SCENES:
            return self.note(f"rule {key} is left out: the scene {row['scene']} is never routed.")
        # Without the part that is not understood, the rule would match more requests than it did.
        if unknown := [name for name in condition if name not in Condition.__struct_encode_fields__]:
            return self.note(f"rule {key} is left out: the condition {series(unknown)} has no counterpart.")
        if not (kind := next((kind for kind in ("model", "models", "weights") if target.get(kind)), None)):
            return self.note(f"rule {key} is left out: its target has no model, models or weights.")
        if lost := [name for name, value in target.items() if name != kind and value]:
            self.note(f"rule {key}: only {kind} of its target counts, so {series(lost)} is left out.")
        fields = {
            "id": key,
            "name": str(row.get("rule_name", "")),
            "scene": scene,
            "priority": row.get("priority", 0),
            "enabled": _switch(row, "enabled", True),
            "condition": condition,
            "target": {kind: target[kind]},
        }
        rule = read_part(fields, Rule)
        if not self._point_at_items(key, rule.target):
            return self.note(f"rule {key} is left out: none of its models was imported.")
        self.rules[key] = rule
        return None

    def _point_at_items(self, key: str, target: Target) -> bool:
        def item(name: str) -> str:
            found = [each for each in self.names.by_model.get(name) or self.names.matches(name) if each != AUTO]
            if not found:
                self.note(f'rule {key}: "{name}" is not an imported model.')
            elif len(found) > 1:
                self.note(f'rule {key}: "{name}" is the model of {series(found)}. It now points at {found[0]}.')
            return found[0] if found else ""

        for arm in target.weights or ():
            arm.model = item(arm.model)
        target.weights = [arm for arm in target.weights or () if arm.model] or None
        target.models = [found for name in target.models or () if (found := item(name))] or None
        target.model = target.model and item(target.model)
        return bool(target.model or target.models or target.weights)

    def finish(self) -> Imported:
        ids = sorted({item.provider for item in self.items.values()} - {SYSTEM_PROVIDER})
        if ids:
            self.notes.append(
                "Refly keeps no prices in USD, tiers or provider addresses in these tables. "
                "Add prices before using budgets, and base_url and api_key_env before using the gateway."
            )
        document = Document(1, [Provider(each) for each in ids], [*self.items.values()], [*self.rules.values()])
        # Parsed again for the limits on a whole document.
        return Imported(resolve(parse(to_plain(document))), self.notes)


def _preference(item: Item) -> tuple[bool, bool, int, str]:
    """Which of several items with one model id a rule should point at."""
    return not item.enabled, item.only_for is not None, item.order, item.id


def _value(cell: Any) -> Any:
    if isinstance(cell, str):
        return None if cell.strip().lower() in _NULLS else cell.strip()
    return cell


def _object(row: Row, column: str) -> Row:
    value = row.get(column)
    if isinstance(value, str):
        try:
            value = read_tree(value.encode(errors="surrogatepass"), ".json")
        except Invalid as error:
            raise Invalid(f"In {column}: {error.message.partition(': ')[2] or 'there is no value.'}", column) from None
    if value is not None and not isinstance(value, dict):
        raise Invalid(f"{column} must be a JSON object.", column)
    return value or {}


def _switch(row: Row, column: str, otherwise: bool, *, strict: bool = True) -> bool:
    text = str(row.get(column, otherwise)).lower()
    if strict and text not in _SWITCHES:
        raise Invalid(f'{column} must be true or false, not "{text[:40]}".', column)
    return _SWITCHES.get(text, otherwise)
