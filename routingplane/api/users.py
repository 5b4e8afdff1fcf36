"""A user's preferences, and the models that they come to."""

from datetime import UTC, datetime

import msgspec
from django.http import HttpResponse
from rest_framework.request import Request

from billing import projects
from routingplane.access.caller import Caller
from routingplane.api.base import Endpoint, Stored, answer, body_of, query_of
from routingplane.api.schema import documented
from routingplane.core.errors import Forbidden, Invalid, NotFound
from routingplane.core.threads import run_inline
from routingplane.pipeline.facts import note_caller, note_moment, with_required_tags
from routingplane.pipeline.strangers import is_stranger
from rules import preferences, snapshot
from rules.engine import request as engine
from rules.engine.decide import scene_default
from rules.engine.vocabulary import DEFAULT_PROJECT, SCENES, Id
from rules.preferences import Choices

_TAG = "users"


class ModelsQuery(msgspec.Struct, forbid_unknown_fields=True):
    project: Id | None = None


def _check_sees(caller: Caller, user_id: str) -> None:
    if not caller.sees_user(user_id):
        raise NotFound(f'This key is bound to the user "{caller.user_id}", and sees no other.', "id")


class Preferences(Stored):
    readers = ("service", "analyst")
    writers = ("service",)

    @documented("Read a user's preferences", _TAG, {200: Choices}, errors=[404])
    def get(self, request: Request, id: str) -> HttpResponse:
        _check_sees(self.caller, id)
        choices = preferences.read(id)
        return answer(choices if choices and not is_stranger(self.caller, id) else Choices())

    @documented("Replace a user's preferences", _TAG, {200: Choices}, body=Choices, errors=[404])
    def put(self, request: Request, id: str) -> HttpResponse:
        if self.caller.project:
            raise Forbidden("Users span projects, so a key that is bound to one cannot write preferences.")
        _check_sees(self.caller, id)
        choices, operator = body_of(request, Choices), self.caller.role == "operator"
        if not operator:
            # A service may send back the override that it read, or leave it out. It may not change it.
            stored, given = preferences.read(id) or Choices(), body_of(request, dict)
            for name in ("override", "override_enabled"):
                if name in given and getattr(choices, name) != getattr(stored, name):
                    raise Forbidden("Only an operator key may set the override.", name)
        return answer(preferences.save(id, choices, keep_override=not operator))


class UserModels(Endpoint):
    readers = ("service", "analyst")

    @documented("The user's model in each scene", _TAG, {200: dict[str, str | None]}, query=ModelsQuery, errors=[404])
    def get(self, request: Request, id: str) -> HttpResponse:
        _check_sees(self.caller, id)
        project = self.caller.own_project(query_of(request, ModelsQuery).project) or DEFAULT_PROJECT
        if not (payer := projects.payer(project)):
            raise Invalid(f'No project has the id "{project}".', "project")
        policy, models = snapshot.live.get(), {}
        # With no user, the answer shows neither the preferences nor which models are open to that user alone.
        user_id = None if is_stranger(self.caller, id) else id
        for scene in SCENES:
            asked = with_required_tags(engine.Request(user_id=user_id, project=project, scene=scene), payer)
            facts = note_caller(engine.Facts("", datetime.now(UTC)), self.caller)
            model = scene_default(policy, asked, run_inline(note_moment(facts, asked, payer)))[0]
            models[scene] = model and model.id
        return answer(models)
