"""Users' own choices of model, and the operator's override of them."""

import msgspec
from django.db import transaction

from routingplane.core import database
from routingplane.core.caches import Cached, touch
from routingplane.core.errors import Unavailable
from routingplane.core.models import Change
from routingplane.core.queues import BatchQueue
from rules import snapshot
from rules.engine.document import by_tier
from rules.engine.request import Preferences
from rules.engine.resolve import Names
from rules.engine.vocabulary import Id, Scene, Tier
from rules.models import Preference

TOPIC = "preferences"
_REMEMBERED = 50_000


class Choices(msgspec.Struct, forbid_unknown_fields=True):
    """A user's preferences. Only an operator sets `override` and `override_enabled`."""

    defaults: dict[Scene, Id] = {}
    override: dict[Scene, Id] = {}
    override_enabled: bool = False
    tiers: dict[Tier, Id] = {}

    def __post_init__(self) -> None:
        self.tiers = by_tier(self.tiers)

    def in_scene(self, scene: Scene) -> Preferences:
        override = self.override.get(scene) if self.override_enabled else None
        return Preferences(override, self.defaults.get(scene), {str(tier): item for tier, item in self.tiers.items()})


def read(user_id: str) -> Choices | None:
    row = Preference.objects.filter(user_id=user_id).values(*Choices.__struct_fields__).first()
    return Choices(**row) if row else None


@transaction.atomic
def save(user_id: str, choices: Choices, *, keep_override: bool = False) -> Choices:
    """Replace a user's preferences. Each model is stored as its item id."""
    touch(TOPIC, user_id)
    names = Names(snapshot.live.fresh().document.items)
    values: dict[str, object] = {} if keep_override else {"override_enabled": choices.override_enabled}
    for field in ("defaults", "tiers") if keep_override else ("defaults", "tiers", "override"):
        given = getattr(choices, field).items()
        values[field] = {key: names.item_id(name, f"{field}.{key}", auto=field != "tiers") for key, name in given}
    Preference.objects.update_or_create(user_id=user_id, defaults=values)
    return read(user_id) or choices


@transaction.atomic
def forget(user_id: str) -> None:
    # Without the user's id, which must be left nowhere.
    touch(TOPIC)
    Change.objects.filter(topic=TOPIC).delete()
    Preference.objects.filter(user_id=user_id).delete()


class _Known:
    """Users are read as they appear, since there may be millions."""

    def __init__(self) -> None:
        self.anyone = Preference.objects.exists()
        self.users: dict[str, Choices | None] = {}

    def without(self, changed: set[str]) -> "_Known":
        """A new copy, so that a read that began before the change cannot leave its old answer here."""
        known = _Known()
        known.users = self.users.copy()
        for user_id in changed:
            known.users.pop(user_id, None)
        return known


def _read_all(user_ids: list[str]) -> list[Choices | None]:
    with database.required():
        rows = Preference.objects.filter(user_id__in=user_ids).values("user_id", *Choices.__struct_fields__)
        found = {row.pop("user_id"): row for row in rows}
    return [Choices(**found[each]) if each in found else None for each in user_ids]


_known = Cached(TOPIC, _Known, _Known.without)
_reads = BatchQueue(_read_all)


async def for_request(user_id: str, scene: Scene) -> Preferences | None:
    """With the database away, a user who is not remembered has no preferences."""
    known = _known.get()
    if not known.anyone:
        return None
    users = known.users
    try:
        choices = users[user_id]
    except KeyError:
        try:
            choices = await _reads.submit(user_id)
        except Unavailable:
            return None
        if len(users) >= _REMEMBERED:
            known.users = users = dict(list(users.items())[_REMEMBERED // 2 :])
        users[user_id] = choices
    return choices.in_scene(scene) if choices else None
