"""The tables as a policy document, and back."""

from typing import Any

import msgspec
from django.db.models import Model

from rules.catalog.models import Item, Provider
from rules.engine import document as parts
from rules.engine.document import Document, parse, to_plain
from rules.engine.resolve import resolve
from rules.engine.vocabulary import SYSTEM_PROVIDER
from rules.learning.registry import pin
from rules.models import Agent, RolloutPlan, Rule, SceneDefault, Settings, Task, TierModel

_PROVIDER, _ITEM, _RULE, _AGENT = (
    part.__struct_fields__ for part in (parts.Provider, parts.Item, parts.Rule, parts.Agent)
)
_SECTIONS = ("fallbacks", "trial", "billing")
_BATCH = 500


def checked(document: Document) -> Document:
    """`document`, validated and canonical, or an error that says where it is wrong.

    Its `rollouts` become those of the tables that it does not stop, so that no file can bring back an old step.
    """
    document.rollouts = rollouts()
    return resolve(document, pin)


def rollouts() -> list[parts.Rollout]:
    return msgspec.convert(list(RolloutPlan.objects.values_list("plan", flat=True)), list[parts.Rollout])


def write_rollouts(document: Document) -> None:
    _mirror(RolloutPlan, [{"id": each.id, "plan": to_plain(each)} for each in document.rollouts])


def read() -> Document:
    agents = {row.name: {key: getattr(row, key) or None for key in _AGENT} for row in Agent.objects.all()}
    plain = {
        "format": 1,
        "providers": list(Provider.objects.filter(retired=False).values(*_PROVIDER)),
        "items": list(Item.objects.filter(retired=False).values(*_ITEM)),
        "rules": list(Rule.objects.values(*_RULE)),
        "tiers": dict(TierModel.objects.values_list("tier", "item")),
        "agents": agents,
        "tasks": dict(Task.objects.values_list("name", "tier")),
        "defaults": dict(SceneDefault.objects.values_list("scene", "item")),
        **(Settings.objects.values(*_SECTIONS).first() or {}),
    }
    return checked(parse(plain))


def write(document: Document) -> None:
    """Make the tables say what a checked document says. Providers and items that it leaves out are retired."""
    providers = [parts.Provider(SYSTEM_PROVIDER, "System"), *document.providers]
    _mirror(Provider, [_row(each, _PROVIDER, retired=False) for each in providers])
    _mirror(Item, [_row(each, _ITEM, retired=False) for each in document.items])
    _mirror(Rule, [_row(each, _RULE) for each in document.rules])
    _mirror(TierModel, [{"tier": tier, "item": item} for tier, item in document.tiers.items()])
    _mirror(SceneDefault, [{"scene": scene, "item": item} for scene, item in document.defaults.items()])
    _mirror(Agent, [_row(each, _AGENT, name=name) for name, each in document.agents.items()])
    _mirror(Task, [{"name": name, "tier": tier} for name, tier in document.tasks.items()])
    _mirror(Settings, [_row(document, _SECTIONS, id=1)])
    write_rollouts(document)


def _row(part: parts.Part, names: tuple[str, ...], **more: Any) -> dict[str, Any]:
    return {name: to_plain(getattr(part, name)) for name in names} | more


def _mirror(model: type[Model], rows: list[dict[str, Any]]) -> None:
    """Write only the rows that differ, so that a small change to a large policy is quick."""
    table, key = model._default_manager, model._meta.pk.name
    names = list(rows[0]) if rows else [key]
    fields: dict[str, Any] = {name: model._meta.get_field(name) for name in names}
    stored = {row[key]: row for row in table.values(*names)}
    changed = []
    for row in rows:
        row = {name: "" if value is None and not fields[name].null else value for name, value in row.items()}
        if stored.pop(row[key], None) != row:
            changed.append(model(**{fields[name].attname: value for name, value in row.items()}))
    if changed:
        others = [name for name in names if name != key]
        table.bulk_create(changed, _BATCH, update_conflicts=True, unique_fields=[key], update_fields=others)
    left_out = [each for each, row in stored.items() if not row.get("retired")]
    for start in range(0, len(left_out), _BATCH):
        batch = table.filter(pk__in=left_out[start : start + _BATCH])
        batch.update(retired=True) if "retired" in names else batch.delete()
