"""The projects' judges as the gateway sees them: a copy in memory."""

from collections.abc import Collection
from typing import NamedTuple

from routingplane.core.caches import CachedRows
from trials.judge.models import Judge

TOPIC = "judges"


class Settings(NamedTuple):
    project: str
    model: str
    percent: float
    rubric: str
    weak: str
    strong: str


def _load(projects: Collection[str] | None) -> dict[str, Settings]:
    rows = Judge.objects.all() if projects is None else Judge.objects.filter(project__in=projects)
    return {each[0]: Settings(*each) for each in rows.values_list(*Settings._fields)}


judges = CachedRows(TOPIC, _load)
