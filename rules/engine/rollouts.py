"""Rollouts in a policy: which of them still hold after an edit, and which arm a request is drawn for."""

from collections.abc import Iterable

from msgspec.structs import replace

from rules.engine import draws
from rules.engine.decision import Arm
from rules.engine.document import Document, Item, Rollout, Rule
from rules.engine.mentions import names_in
from rules.engine.parts.rollout import Plan
from rules.engine.request import Facts, Request
from rules.engine.targets import CompiledTarget


def subject_of(plan: Plan, document: Document) -> Rule | Item | None:
    """The rule or the virtual model whose target the plan would change."""
    if plan.rule:
        return next((each for each in document.rules if each.id == plan.rule), None)
    return next((each for each in document.items if each.id == plan.virtual_model and each.target), None)


def obstacle(rollout: Rollout, document: Document) -> str | None:
    """Why the rollout cannot go on under this document: "deleted", "edited" or "model_deleted"."""
    if not (subject := subject_of(rollout, document)):
        return "deleted"
    if subject.target != rollout.control or (isinstance(subject, Rule) and subject.shadow != rollout.shadow):
        return "edited"
    named = {name for name, _ in names_in(rollout.target)}
    return "model_deleted" if named - {item.id for item in document.items} else None


def surviving(rollouts: Iterable[Rollout], document: Document) -> list[Rollout]:
    return sorted((each for each in rollouts if not obstacle(each, document)), key=lambda each: each.id)


def with_target(plan: Plan, document: Document) -> Document:
    """A copy of the document in which the plan's target is its rule's or its virtual model's own."""
    rules = [replace(r, target=plan.target, shadow=False) if r.id == plan.rule else r for r in document.rules]
    items = [replace(i, target=plan.target) if i.id == plan.virtual_model else i for i in document.items]
    return replace(document, rules=rules, items=items)


def unit_of(request: Request, facts: Facts) -> str:
    """What is assigned to an arm, and counts as one witness: the user, else the session, else this request."""
    if request.user_id:
        return user_unit(request.user_id)
    return f"session\0{request.project}\0{request.session_id}" if request.session_id else f"request\0{facts.seed}"


def user_unit(user_id: str) -> str:
    return f"user\0{user_id}"


class CompiledRollout:
    def __init__(self, rollout: Rollout, target: CompiledTarget) -> None:
        self.id, self.percent, self.target = rollout.id, rollout.percent, target

    def draws_candidate(self, request: Request, facts: Facts) -> bool:
        """The draw depends on the rollout, so the same users are not always first. A larger share only adds users."""
        if facts.session and facts.session.item and facts.session.candidate_of == self.id:
            return True
        return draws.draw("rollout", self.id, unit_of(request, facts)) * 100 < self.percent

    def arm(self, *, candidate: bool, compared: bool = True) -> Arm:
        return Arm(self.id, "candidate" if candidate else "control", self.percent, compared)
