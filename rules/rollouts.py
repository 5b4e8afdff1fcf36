"""A rollout's changes to the policy. Its start is an edit like any other. Its later moves go live past the draft."""

from datetime import datetime

from msgspec.structs import asdict, replace

from routingplane.core.errors import Invalid, InvalidAt
from routingplane.core.language import Phrase
from rules import draft, publish, snapshot
from rules.catalog.models import Item
from rules.engine import document as parts
from rules.engine.document import Document, Rollout, to_plain
from rules.engine.mentions import names_in
from rules.engine.parts.rollout import Plan
from rules.engine.resolve import Names, rename_in_target, resolve
from rules.engine.rollouts import subject_of, with_target
from rules.learning.registry import pin
from rules.models import RolloutPlan, Rule, Version


def add(rollout_id: str, plan: Plan) -> Rollout:
    """Put a plan in the draft at its first step, or say why it makes no sense. Call within `publish.editing`."""
    document = draft.read()
    if not (subject := subject_of(plan, document)):
        if plan.rule:
            raise Invalid(Phrase('No rule has the id "{id}".', id=plan.rule), "rule")
        message = Phrase('No virtual model with a target has the id "{id}".', id=plan.virtual_model)
        raise Invalid(message, "virtual_model")
    if not subject.enabled:
        message = Phrase('"{id}" is disabled, so a rollout would get no calls.', id=subject.id)
        raise Invalid(message, "rule" if plan.rule else "virtual_model")
    rename_in_target(plan.target, "target", Names(document.items).allowed_at)
    named = {name for name, _ in names_in(plan.target)}
    if named and not any(item.enabled for item in document.items if item.id in named):
        raise Invalid(Phrase("Every model of the target is disabled, so it would get no calls."), "target")
    if learned := plan.target.learned:
        learned.router = pin(learned.router, "target.learned.router")
    shadow = isinstance(subject, parts.Rule) and subject.shadow
    if plan.target == subject.target and not shadow:
        raise Invalid(Phrase('The target is the same as the one that "{id}" has today.', id=subject.id), "target")
    try:
        resolve(with_target(plan, document))
    except Invalid as error:
        unplaced = InvalidAt(error.fault, "") if isinstance(error, InvalidAt) else error
        raise Invalid(unplaced.phrase, "target") from None
    assert subject.target
    rollout = Rollout(**asdict(plan), id=rollout_id, percent=plan.steps[0], control=subject.target, shadow=shadow)
    RolloutPlan.objects.create(id=rollout_id, plan=to_plain(rollout))
    return rollout


def withdraw(rollout_id: str) -> None:
    """Take a rollout that has not started out of the draft. Call within `publish.editing`."""
    RolloutPlan.objects.filter(id=rollout_id).delete()


def move(
    rollout_id: str, author: str, note: str, now: datetime, *, percent: float | None = None, promote: bool = False
) -> Version:
    """Give a live rollout a new `percent`, or else end it. Call with the policy locked.

    The same change is made in the draft. All else there stays as it is and unpublished, and its approval still holds.
    """
    review, live = publish.lock_policy(), publish.newest()
    approved = bool(review.approved_digest) and review.approved_digest == publish.draft_digest()
    document = snapshot.document_of(live)
    [rollout] = [each for each in document.rollouts if each.id == rollout_id]
    if percent is not None:
        rollout.percent = percent
        RolloutPlan.objects.filter(id=rollout_id).update(plan=to_plain(rollout))
    else:
        if promote:
            _promote_in_draft(rollout)
            document = with_target(rollout, document)
        withdraw(rollout_id)
        document = _without(rollout, document)
    version = publish.publish(document, author, note, environment=live.environment, now=now, past_draft=True)
    if review.editors:
        if (digest := publish.draft_digest()) == version.digest:
            publish.clear(review)
        elif approved:
            review.approved_digest = digest
        review.save()
    return version


def _without(rollout: Rollout, document: Document) -> Document:
    return replace(document, rollouts=[each for each in document.rollouts if each is not rollout])


def _promote_in_draft(rollout: Rollout) -> None:
    """A draft that would stop the rollout, such as by giving it another target, keeps what its editor wrote."""
    try:
        in_draft = draft.read().rollouts
    except Invalid:
        in_draft = draft.rollouts()
    if rollout not in in_draft:
        return
    if rollout.rule:
        Rule.objects.filter(id=rollout.rule).update(target=to_plain(rollout.target), shadow=False)
    else:
        Item.objects.filter(id=rollout.virtual_model).update(target=to_plain(rollout.target))
