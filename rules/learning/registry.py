"""Keeps trained routers, and finds them by name or by `name@version`."""

import re
from datetime import datetime
from typing import Any
from weakref import WeakValueDictionary

import msgspec
from django.db import transaction

from routingplane.core import database
from routingplane.core.errors import Invalid, NotFound
from routingplane.core.language import Phrase
from rules.engine.resolve import refuse
from rules.learning.models import MAX_NAME, Router
from rules.learning.report import Report
from rules.learning.scoring import Scorer

_NAME = re.compile(rf"\w[\w.-]{{0,{MAX_NAME - 1}}}")
# Policy versions that name the same router share one copy, which goes when the last of them does.
_loaded: WeakValueDictionary[tuple[str, datetime], Scorer] = WeakValueDictionary()


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        message = Phrase(
            "A router's name is up to {most} letters, digits, dots, hyphens and underscores, "
            "and starts with a letter or digit.",
            most=MAX_NAME,
        )
        raise Invalid(message, "name")


@transaction.atomic
def add(name: str, artifact: dict[str, Any], report: Report, author: str) -> Router:
    """Store the next version of `name`. Rules keep the version that they name."""
    check_name(name)
    database.lock("router", name)
    version = newest.version + 1 if (newest := find(name)) else 1
    plain = msgspec.to_builtins(report)
    return Router.objects.create(name=name, version=version, artifact=artifact, report=plain, author=author)


def find(reference: str) -> Router | None:
    """A bare name means its newest version."""
    name, at, version = reference.partition("@")
    if not _NAME.fullmatch(name):
        return None
    found = Router.objects.filter(name=name).defer("artifact", "report").order_by("-version")
    if at:
        return found.filter(version=int(version)).first() if version.isdecimal() and len(version) < 10 else None
    return found.first()


def pin(reference: str, place: str) -> str:
    if not (router := find(reference)):
        raise refuse(Phrase('No trained router is called "{name}"', name=reference), place)
    return str(router)


def scorer(reference: str) -> Scorer:
    if not (router := find(reference)):
        raise NotFound(f'No trained router is called "{reference}".')
    key = (str(router), router.created_at)
    if not (loaded := _loaded.get(key)):
        loaded = _loaded[key] = Scorer(router.artifact)
    return loaded
