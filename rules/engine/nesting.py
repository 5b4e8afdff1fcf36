"""Virtual models may name other virtual models. This refuses circles, and chains that are too long."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from routingplane.core.language import Phrase
from rules.engine.document import Document
from rules.engine.mentions import names_in, refuse, targets_of

MAX_CHAIN = 32


def innermost_first(document: Document) -> list[str]:
    """The ids of the virtual models, each after all those that it names."""
    links: dict[str, dict[str, str]] = {item.id: {} for item in document.items if item.virtual}
    for source, named, place in _links(document):
        if named in links:
            links[source].setdefault(named, place)
    try:
        order = list(TopologicalSorter(links).static_order())
    except CycleError as error:
        circle = error.args[1][::-1]
        source, named = list(pairwise(circle))[-1]
        shown = circle if len(circle) < 10 else [*circle[:5], "…", *circle[-2:]]
        raise refuse(
            Phrase("Virtual models name each other in a circle: {shown}", shown=" → ".join(shown)), links[source][named]
        ) from None
    lengths: dict[str, int] = {}
    for source in order:
        lengths[source] = 1 + max((lengths[named] for named in links[source]), default=0)
        if lengths[source] > MAX_CHAIN:
            place = links[source][max(links[source], key=lengths.__getitem__)]
            raise refuse(Phrase("Virtual models are nested deeper than the limit of {limit}", limit=MAX_CHAIN), place)
    return order


def _links(document: Document) -> Iterator[tuple[str, str, str]]:
    candidates = []
    for index, rollout in enumerate(document.rollouts):
        served = next((rule.served for rule in document.rules if rule.id == rollout.rule), [str(rollout.virtual_model)])
        candidates.append((f"rollouts[{index}].target", rollout.target, served))
    for place, target, served in (*targets_of(document), *candidates):
        for named, where in names_in(target, place):
            for source in served:
                yield source, named, where
