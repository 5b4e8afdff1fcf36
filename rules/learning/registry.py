"""Finds trained routers by name, or by `name@version`."""

from rules.engine.resolve import refuse
from rules.learning.models import Router
from rules.learning.scoring import Scorer


def find(reference: str) -> Router | None:
    """A bare name means its newest version."""
    name, _, version = reference.partition("@")
    found = Router.objects.filter(name=name).defer("artifact", "report").order_by("-version")
    if version:
        return found.filter(version=int(version)).first() if version.isdecimal() and len(version) < 10 else None
    return found.first()


def pin(reference: str, place: str) -> str:
    if not (router := find(reference)):
        raise refuse(f'No trained router is called "{reference}"', place)
    return str(router)


def scorer(reference: str) -> Scorer:
    router = find(reference)
    assert router, "a policy names only routers that exist"
    return Scorer(router.artifact)
