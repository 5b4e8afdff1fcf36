"""What a request asks for, before anything is chosen: the name that it gives, or its scene's default."""

from collections.abc import Collection

from rules.engine.fit import Fit, Model
from rules.engine.policy import Policy
from rules.engine.request import Facts, Preferences, Request
from rules.engine.vocabulary import AUTO, EMBEDDINGS, ROUTED_SCENES, TIER_NAMES

_NO_PREFERENCES = Preferences()


def may_ask(policy: Policy, allowed: Collection[str] | None, name: str) -> bool:
    """Whether a key with these models may ask for a name. A tier's label is resolved among its models."""
    if not allowed or name in allowed or name in TIER_NAMES:
        return True
    return any(model.id in allowed or model.alias in allowed for model in policy.named(name))


def auto_serves(request: Request, facts: Facts) -> bool:
    return (
        request.scene in ROUTED_SCENES
        and not (facts.gateway and facts.gateway.protocol == EMBEDDINGS)
        and (not facts.allowed_models or AUTO in facts.allowed_models)
    )


def virtual_asked(policy: Policy, request: Request, facts: Facts) -> str | None:
    """The id of the virtual model that will choose for this request, if one will."""
    name = request.model
    if facts.escalation or (name and not may_ask(policy, facts.allowed_models, name)):
        return None
    if name == AUTO and auto_serves(request, facts):
        return AUTO
    if name and name != AUTO:
        return name if name in policy.virtual else None
    model = None if request.agent else scene_default(policy, request, facts)[0]
    return model.id if model and model.virtual else None


def asks_for_auto(policy: Policy, request: Request, facts: Facts) -> bool:
    return virtual_asked(policy, request, facts) == AUTO


def scene_default(policy: Policy, request: Request, facts: Facts) -> tuple[Model | None, str]:
    """The first of the scene's defaults that fits, and the reason code that says whose choice it is."""
    scene, fit = request.scene or "chat", Fit(request, facts)
    preferences = facts.preferences or _NO_PREFERENCES
    for name, whose in (
        (preferences.override, "override"),
        (preferences.default, "preference"),
        (policy.defaults.get(scene), "policy_default"),
        (policy.defaults.get("chat") if scene == "copilot" else None, "chat_default"),
        (AUTO, "first_in_scene"),
    ):
        model = policy.items.get(name) if name else None
        if model and (_can_choose(policy, request, facts, model) if model.virtual else not fit.misfit(model)):
            return model, whose
    if first := next(fit.each(policy.models), None):
        return first, "first_in_scene"
    # A key may list nothing but virtual models.
    listed = (each.model for name, each in policy.virtual.items() if name in (facts.allowed_models or ()))
    return next((model for model in listed if _can_choose(policy, request, facts, model)), None), "first_in_scene"


def _can_choose(policy: Policy, request: Request, facts: Facts, virtual: Model) -> bool:
    """Its rules do not count here: what they read is found out only once it is known whose rules they are."""
    if virtual is policy.auto:
        return auto_serves(request, facts)
    fit = Fit(request, facts)
    fit.allowed = None
    if not may_ask(policy, facts.allowed_models, virtual.id) or fit.closed(virtual):
        return False
    return any(fit.each(policy.reach(virtual.id, rules=False)))
