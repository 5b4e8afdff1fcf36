"""Takes an erased user's id out of the keys and their history."""

import msgspec
from django.db import transaction
from django.db.models import Value
from django.db.models.functions import Replace

from routingplane.access import key_management, keys
from routingplane.access.models import ApiKey, KeyEvent

AUTHOR = "erase_user"


@transaction.atomic
def erase_user(user_id: str, stand_in: str) -> int:
    """Gives the number of keys that held the id. A key that is bound to the user is revoked. Names stay as they are."""
    bound = list(ApiKey.objects.filter(user_id=user_id).order_by("pk"))
    for key in bound:
        key_management.revoke(key, AUTHOR)
    ApiKey.objects.filter(user_id=user_id).update(user_id=stand_in)

    tagged = [key for key in ApiKey.objects.filter(metadata__isnull=False) if user_id in (key.metadata or {}).values()]
    for key in tagged:
        key.metadata = {name: stand_in if value == user_id else value for name, value in (key.metadata or {}).items()}
        key.save(update_fields=["metadata"])
        keys.changed(key)

    # The history has its values as JSON, so the quotes keep a part of another id from matching.
    old, new = (msgspec.json.encode(each).decode() for each in (user_id, stand_in))
    KeyEvent.objects.filter(detail__contains=old).update(detail=Replace("detail", Value(old), Value(new)))
    return len({*bound, *tagged})
