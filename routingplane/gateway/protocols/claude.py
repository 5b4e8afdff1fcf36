"""Claude's rules for thinking, sampling and tools, which hold on Messages and on Converse alike."""

from typing import NamedTuple

from routingplane.gateway.protocols.draft import SAMPLING, Draft
from routingplane.gateway.protocols.fields import Fields, opened
from routingplane.gateway.protocols.neutral import Reasoning, ToolChoice
from routingplane.gateway.protocols.target import Target
from routingplane.gateway.protocols.thinking import budget_for, effort_for, nearest
from rules.engine.vocabulary import Effort

USUAL_LIMIT = 8192
LEAST_BUDGET = 1024
MAX_STRICT_TOOLS = 20
# A seal's data starts with one of these.
SIGNED, REDACTED = "s", "r"


class Setting(NamedTuple):
    thinking: Fields | None = None
    effort: Effort | None = None


def required_limit(target: Target) -> int:
    return target.limit or target.max_output or USUAL_LIMIT


def setting_for(reasoning: Reasoning, effort: Effort, target: Target, limit: int) -> Setting:
    """Empty where the limit leaves no room to think."""
    style = target.quirks.thinking or ("budget" if reasoning.budget else "adaptive")
    if style != "budget":
        return Setting({"type": "adaptive"}, nearest("low" if effort == "minimal" else effort, target.quirks))
    budget = max(budget_for(reasoning, effort, limit), LEAST_BUDGET)
    return Setting({"type": "enabled", "budget_tokens": budget} if budget < limit else None)


def rules_out_thinking(options: Fields) -> bool:
    """Whether the caller samples in a way that Claude refuses beside thinking."""
    return opened(options.get("temperature", 1)) != 1 or "top_k" in options or opened(options.get("top_p", 1)) < 0.95


def settle(draft: Draft, limit: int) -> Setting:
    """How the model is to think. Whatever it would refuse, with that or at all, is taken out of the draft."""
    reasoning, quirks = draft.request.reasoning, draft.quirks
    if quirks.refuses_forced_tool and draft.choice and draft.choice.mode == "required":
        draft.choice = ToolChoice("auto")
        draft.dropped.append("tool_choice")
    if quirks.sampling == "never":
        draft.refuse(*SAMPLING)
    forced = draft.choice is not None and draft.choice.mode == "required"
    against = forced or draft.turns[-1].role == "assistant" or (not reasoning.on and rules_out_thinking(draft.options))
    effort = effort_for(reasoning, draft.target)
    setting = (
        Setting() if against or not effort or effort == "none" else setting_for(reasoning, effort, draft.target, limit)
    )
    if setting.thinking and rules_out_thinking(draft.options):
        draft.refuse(*SAMPLING)
    if reasoning.on and not setting.thinking:
        draft.dropped.append("reasoning_effort")
    if "temperature" in draft.options:
        draft.options["temperature"] = min(opened(draft.options["temperature"]), 1)
        if quirks.sampling == "one":
            draft.refuse("top_p")
    return setting


def keeps_strict(draft: Draft) -> bool:
    count = sum(tool.strict for tool in draft.tools)
    if count and (draft.quirks.refuses_strict_tools or count > MAX_STRICT_TOOLS):
        draft.dropped.append("tools.strict")
        return False
    return True
