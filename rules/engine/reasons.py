"""Why something was decided, as a code with arguments. Every sentence is made from the tables below."""

from collections.abc import Callable, Sequence

import msgspec

# Why an item does not fit, in the order of the tests. Each follows the item's name.
MISFITS = {
    "disabled": "is disabled",
    "out_of_service": "is out of service",
    "not_open_to_caller": "is not open to this user or project",
    "not_allowed": "is not among the key's models",
    "not_available": "is not among the caller's available models",
    "wrong_category": "is not of this scene's category",
    "no_base_url": "has a provider with no base_url, so the gateway cannot call it",
    "no_embeddings": "has a provider whose protocol has no embeddings",
    "tier_too_low": "is below the tier needed",
    "missing_capability": "lacks a capability that is needed",
    "missing_tag": "lacks a tag that is needed",
    "feature_not_carried": "speaks a protocol that cannot carry a feature of the request",
    "context_too_small": "has too small a context window",
    "output_too_long": "has too low an output limit",
    "at_capacity": "is at its limit of requests, tokens or parallel calls",
    "reasoning_passed_over": "is a reasoning model, which Auto passes over unless it is needed or allowed",
}

TEMPLATES = {
    **MISFITS,
    # Two of them can say what is missing.
    "missing_capability": "lacks a capability that is needed: {names}",
    "feature_not_carried": "speaks a protocol that cannot carry {names}, which its provider does not `drop`",
    "not_of_category": "is not of the category {category}",
    "item_misfit": "{item} {misfit}",
    # Joining.
    "and": "{first} and {second}",
    "comma": "{first}, {second}",
    "then": "{first}; {second}",
    # Conditions that held.
    "every_request": "every request",
    "toolset": "toolset {name}",
    "in_trial": "a user in trial",
    "listed_user": "a listed user",
    "listed_project": "project {name}",
    "listed_key": "key {name}",
    "listed_agent": "agent {name}",
    "listed_task": "task {name}",
    "listed_tier": "tier {name}",
    "min_input": "at least {tokens:,} input tokens",
    "max_input": "at most {tokens:,} input tokens",
    "prompt_pattern": "its prompt pattern",
    "metadata": "metadata {names}",
    "user_share": "its {percent:g}% share of users",
    "active_from": "the time since {moment}",
    "active_until": "the time until {moment}",
    "budget_used": "a budget more than {percent:g}% used",
    "not_excluded": "none of its exclusions",
    # How a model was asked for.
    "by_name": "{name} was asked for by name",
    "by_name_chose": "{name} was asked for by name; {choice}",
    "override": "{item} is the operator's override for the {scene} scene",
    "preference": "{item} is the user's preference for the {scene} scene",
    "policy_default": "{item} is the policy's default for the {scene} scene",
    "chat_default": "{item} is the policy's chat default, used for the {scene} scene",
    "first_in_scene": "{item} is the first model that fits for the {scene} scene",
    "escalated": "escalated from {before} to {item} ({tier})",
    # Tiers.
    "user_tier": "{item} is the user's model for the {tier} tier",
    "policy_tier": "{item} is the policy's model for the {tier} tier",
    "cheapest_of_tier": "{item} is the cheapest fit at or above the {tier} tier",
    "first_of_tier": "{item} is the first fit, none having a price, at or above the {tier} tier",
    "downgraded": "nothing fits at the {tier} tier, so it was downgraded to {item} ({lower})",
    # Rules and targets.
    "rule_matched": 'rule "{rule}" matched {match}',
    "rule_chose": 'rule "{rule}" matched {match}; {choice}',
    "own_target": "{model} sent it to {item}",
    "own_target_chose": "{model} used its own target; {choice}",
    "split": "its split drew {item}",
    "cheapest": "{item} is the cheapest fit",
    "cheapest_conversation": "{item} is the cheapest fit for the conversation, with its prompt cache",
    "fastest": "{item} is the fastest fit",
    "first_unmeasured": "{item} is the first fit, none having a known latency",
    "least_busy": "{item} has the fewest calls running ({calls})",
    "target_fallback": "nothing in the target fits, so its fallback {item} serves",
    "judged": "the request was judged {tier} ({signs}), and {choice}",
    "router_rank": "a prompt that router {router} ranks harder than {rank:.0%} of its examples",
    "strong_model": "{item} is the strong model, for {verdict}",
    "weak_model": "{item} is the weak model, for {verdict}",
    "stand_in": "{item} stands in for {wanted}, which does not fit, on {verdict}",
    "no_prompt_to_rank": "{item} serves, since there is no prompt for router {router} to rank",
    # Sessions.
    "warm": "the session stays on {item}, where its prompt cache is warm",
    "tool_loop": "the session stays on {item} until its tool loop ends",
    # Rollouts.
    "rollout_candidate": "a rollout gives it the new target, which has {percent:g}% of users",
    "rollout_held": "the session keeps the old target of a rollout until it goes cold",
    "rollout_no_fit": "the new target of a rollout has no fit, so the old one serves",
    # Auto's chain.
    "tool_matched": "no rule applied, and {item} serves agents using {tool}",
    "tool_unmatched": "no rule applied, and {item} serves agents with no target tool",
    "random_list": "no rule applied, so {item} was drawn from the random list",
    "priority_list": "no rule applied, and {item} is the first fit of the priority list",
    "first_available": "no rule or fallback list applied, and {item} is the first model that fits",
    "no_rule": "no rule applied, and {choice}",
    # What `tier: auto` saw.
    "no_signs": "no signals",
    "only": "only {signs}",
    "plain_prompt": "a short, plain prompt",
    "no_prompt": "no prompt to judge",
    "task_tier": "a {tier} task",
    "input_size": "{tokens:,} input tokens",
    "tools_in_use": "tools in use",
    "often_escalated": "{share:.0%} of this agent's recent requests escalated",
    "prompt_size": "a prompt of about {tokens:,.0f} tokens",
    "code": "code in the prompt",
    "maths": "mathematical notation",
    "quantities": "several quantities to work with",
    "steps": "several steps",
    "constraints": "several constraints",
    "alike_choices": "choices that are much alike",
    "demanding": "a request for proof, design, code or analysis",
    # Rejections.
    "unknown_model": 'no model is called "{name}"',
    "model_not_allowed": 'this key may not ask for "{name}"',
    "does_not_fit": "{name} was asked for, but {misfit}",
    "auto_embeddings": "Auto does not serve embeddings, since vectors of two models do not mix",
    "none_for_scene": "no model fits this request in the {scene} scene",
    "none_for_tier": "no model fits this request for the {tier} tier",
    "none_for_virtual": "{model} found no model that fits this request",
    "none_stronger": "no model stronger than {item} ({tier}) fits this request",
    "closest": "{rejection}: the closest {misfit}",
    "all_at_capacity": "every model that fits this request is at its limit of requests, tokens or parallel calls",
    # Budgets and wallets.
    "unpriced_under_budget": '{item} has no price, so it cannot run under budget "{budget}"',
    "no_credit_rate": "{item} has no credit rate, so it cannot run in a prepaid project",
    "budget_short": '{item} needs ${needed}, but budget "{budget}" has ${left} left',
    "budget_queue": '{item} needs ${needed}, but the room in budget "{budget}" goes to paused work first',
    "wallet_short": "{item} needs {needed} credits, but the wallet has {left} left",
    "wallet_queue": "{item} needs {needed} credits, but the credits in the wallet go to paused work first",
}


class Reason(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """An argument may be a reason itself. No argument is a user's id, since a reason outlives a user's erasure."""

    code: str
    args: "dict[str, str | int | float | Reason]" = {}

    def __format__(self, spec: str = "") -> str:
        """The English sentence. A code that only a newer release knows is shown as it is."""
        template = TEMPLATES.get(self.code, self.code)
        return template.format_map(self.args) if self.args else template

    __str__ = __format__

    def translated(self, translate: Callable[[str], str]) -> str:
        """The sentence with each template passed through `translate`, such as Django's `gettext`."""
        args = {name: arg.translated(translate) if isinstance(arg, Reason) else arg for name, arg in self.args.items()}
        return translate(TEMPLATES.get(self.code, self.code)).format_map(args)


def joined(code: str, reasons: Sequence[Reason]) -> Reason:
    """One or more reasons, linked by the code `and`, `comma` or `then`."""
    whole = reasons[0]
    for reason in reasons[1:]:
        whole = Reason(code, {"first": whole, "second": reason})
    return whole
