"""Environment variables that fill what a policy leaves empty."""

from collections.abc import Mapping

from msgspec.structs import replace

from rules.engine.document import Document, Fallbacks, ToolFallback, Trial
from rules.engine.resolve import Names
from rules.engine.vocabulary import ROUTED_SCENES

DEFAULT_TRIAL_COUNT = 20
BUILT_IN_PRIORITY = (
    "global.anthropic.claude-opus-4-5-20251101-v1:0",
    "global.anthropic.claude-sonnet-4-5-20250929-v1:0",
    "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
)
_TRIAL = "AUTO_MODEL_TRIAL_COUNT"
_RANDOM = "AUTO_MODEL_ROUTING_RANDOM_LIST"
_PRIORITY = "AUTO_MODEL_ROUTING_PRIORITY"
_TOOLS = "AUTO_MODEL_ROUTING_TOOL_BASED_"
VARIABLES = (
    *(f"DEFAULT_MODEL_{scene.upper()}" for scene in ROUTED_SCENES),
    _TRIAL,
    _RANDOM,
    _PRIORITY,
    *(_TOOLS + name for name in ("ENABLED", "TARGET_TOOLS", "MATCHED_MODEL_ID", "UNMATCHED_MODEL_ID")),
)


def fill(document: Document, environment: Mapping[str, str]) -> tuple[Document, list[str]]:
    """The document as the engine reads it, and warnings about variables that could not be used."""
    names, warnings = Names(document.items), []

    def listed(variable: str) -> list[str]:
        return [name for part in environment.get(variable, "").split(",") if (name := part.strip())]

    def items(variable: str, *, virtual: bool = False) -> list[str]:
        found = []
        for name in listed(variable):
            if matches := [each for each in names.matches(name) if virtual or each not in names.virtual]:
                found += matches
            else:
                warnings.append(f'{variable} names "{name}", which matches no item.')
        return list(dict.fromkeys(found))

    defaults = dict(document.defaults)
    for scene in ROUTED_SCENES:
        if scene not in defaults and (found := items(f"DEFAULT_MODEL_{scene.upper()}", virtual=True)):
            defaults[scene] = found[0]

    count = document.trial.count
    if count is None:
        text = environment.get(_TRIAL, str(DEFAULT_TRIAL_COUNT))
        if not (valid := text.isdecimal() and len(text) < 10):
            warnings.append(f'{_TRIAL} is "{text}", which is not a whole number.')
        count = int(text) if valid else DEFAULT_TRIAL_COUNT

    given = document.fallbacks
    switched_on = environment.get(_TOOLS + "ENABLED", "").lower() in ("true", "1", "yes", "on")
    tools = ToolFallback(
        enabled=switched_on if given.tools.enabled is None else given.tools.enabled,
        target_tools=given.tools.target_tools or listed(_TOOLS + "TARGET_TOOLS"),
        matched=given.tools.matched or next(iter(items(_TOOLS + "MATCHED_MODEL_ID")), None),
        unmatched=given.tools.unmatched or next(iter(items(_TOOLS + "UNMATCHED_MODEL_ID")), None),
    )
    priority = given.priority or items(_PRIORITY)
    if not priority and not listed(_PRIORITY):
        priority = [each for name in BUILT_IN_PRIORITY for each in names.matches(name)]
    fallbacks = Fallbacks(tools, given.random or items(_RANDOM), priority)
    return replace(document, defaults=defaults, trial=Trial(count), fallbacks=fallbacks), warnings
