"""The names of API keys, for reports that have only their ids."""

from collections.abc import Iterable

from django.utils.translation import gettext as _

from billing.scopes import JUDGE_KEY
from routingplane.access.models import ApiKey, number_of, public_id


def key_names(key_ids: Iterable[str] | None = None) -> dict[str, str]:
    """Of these keys, or of all. A revoked key keeps its name."""
    keys = ApiKey.objects.all()
    if key_ids is not None:
        keys = keys.filter(id__in={number for each in key_ids if (number := number_of(each))})
    return {JUDGE_KEY: _("The judge")} | {public_id(number): name for number, name in keys.values_list("id", "name")}
