"""Which items are out of service. A change applies at once, whatever the policy's review mode."""

from collections.abc import Iterable
from datetime import datetime

from django.db import transaction
from django.db.models import Q

from routingplane.core.caches import Cached, touch
from rules.catalog.models import Health, Item, Provider
from rules.engine.vocabulary import AUTO

TOPIC = "service"


class Service:
    def __init__(self) -> None:
        off = Item.objects.filter(Q(in_service=False) | Q(provider__in_service=False)).exclude(id=AUTO)
        self.switched_off = frozenset(off.values_list("id", flat=True))
        # Items whose last call failed, each with the end of its cool-down if it has had one.
        self.ailing: dict[str, datetime | None] = dict(Health.objects.values_list("item_id", "cooling_until"))
        self.cooling = {item: until for item, until in self.ailing.items() if until}

    def out_at(self, now: datetime) -> frozenset[str]:
        if not self.cooling:
            return self.switched_off
        return self.switched_off.union(item for item, until in self.cooling.items() if until > now)


service = Cached(TOPIC, Service)


@transaction.atomic
def switch(model: type[Item] | type[Provider], ids: Iterable[str], *, in_service: bool) -> None:
    model.objects.filter(id__in=ids).update(in_service=in_service)
    touch(TOPIC)
