import msgspec

from rules.engine.decide import decide
from rules.engine.request import Facts, Request
from tests.rules.policies import NOW


def arguments(**fields):
    """A request and its facts, from one set of keywords."""
    facts = {name: fields.pop(name) for name in Facts.__struct_fields__ if name in fields}
    return msgspec.convert(fields, Request), Facts(**{"seed": "seed", "now": NOW} | facts)


def ask(policy, **fields):
    return decide(policy, *arguments(**fields))


def outcome(policy, **fields):
    """The item and how it was chosen, or the code of the rejection."""
    decision = ask(policy, **fields)
    return decision.code or (decision.selected.item, decision.strategy)
