"""What names a model outside the policy's rules, for the warning before it is deleted or disabled."""

from collections.abc import Sequence

from django.db.models import Q
from django.utils.translation import gettext

from routingplane.access.models import ApiKey
from rules import draft
from rules.engine.mentions import names_in
from rules.review.describe import series
from trials.judge.models import Judge

_NAMED = 5


def warnings(item_ids: Sequence[str]) -> list[str]:
    going = set(item_ids)
    judges = Judge.objects.filter(Q(model__in=going) | Q(weak__in=going) | Q(strong__in=going))
    keys = ApiKey.objects.filter(ApiKey.with_status("active"), allowed_models__isnull=False)
    rollouts = (each for each in draft.rollouts() if any(name in going for name, _ in names_in(each.target)))
    found = {
        gettext("The judge of these projects uses it, and will skip that work: {names}."): [
            judge.project for judge in judges
        ],
        gettext("These keys list it among their models: {names}."): [
            name for name, models in keys.values_list("name", "allowed_models") if going & set(models or ())
        ],
        gettext("It is in the new target of the rollout of {names}."): [
            each.rule or each.virtual_model or "" for each in rollouts
        ],
    }
    return [
        sentence.format(names=series(sorted(names)[:_NAMED]) + "…" * (len(names) > _NAMED))
        for sentence, names in found.items()
        if names
    ]
