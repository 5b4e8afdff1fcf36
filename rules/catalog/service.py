"""Which items are out of service. A change applies at once, whatever the policy's review mode."""

from collections.abc import Iterable
from datetime import datetime

from django.db import transaction
from django.db.models import Q

from routingplane.core.caches import Cached, touch
from rules.catalog.models import Health, Item, ProjectHealth, Provider
from rules.engine.vocabulary import AUTO

TOPIC = "service"


class Service:
    def __init__(self) -> None:
        off = Item.objects.filter(Q(in_service=False) | Q(provider__in_service=False)).exclude(id=AUTO)
        self.switched_off = frozenset(off.values_list("id", flat=True))
        # Items whose last call failed, each with the end of its cool-down if it has had one.
        self.ailing: dict[str, datetime | None] = dict(Health.objects.values_list("item_id", "cooling_until"))
        self.cooling = {item: until for item, until in self.ailing.items() if until}
        # The same, for each project whose own keys have reported failures.
        self.ailing_for: dict[str, dict[str, datetime | None]] = {}
        for project, item, until in ProjectHealth.objects.values_list("project", "item_id", "cooling_until"):
            self.ailing_for.setdefault(project, {})[item] = until

    def ailing_in(self, project: str | None) -> dict[str, datetime | None]:
        """The failing items of one project's own reports, or with None, those that fail for everyone."""
        return self.ailing_for.get(project, {}) if project else self.ailing

    def out_at(self, now: datetime, project: str | None = None) -> frozenset[str]:
        own = self.ailing_for.get(project or "")
        if not self.cooling and not own:
            return self.switched_off
        cooling = (*self.cooling.items(), *(own or {}).items())
        return self.switched_off.union(item for item, until in cooling if until and until > now)


service = Cached(TOPIC, Service)


@transaction.atomic
def switch(model: type[Item] | type[Provider], ids: Iterable[str], *, in_service: bool) -> None:
    model.objects.filter(id__in=ids).update(in_service=in_service)
    touch(TOPIC)
