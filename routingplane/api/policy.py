"""The policy document, and the list of models that it gives."""

import re
from typing import Literal

import msgspec
from django.http import HttpResponse
from rest_framework.request import Request

from routingplane.api.base import Endpoint, Stored, answer
from routingplane.api.schema import documented
from routingplane.core.errors import Forbidden, Stale
from rules import publish, snapshot
from rules.engine.document import Document, OnlyFor
from rules.files.policy_file import read_policy


class Published(msgspec.Struct):
    """In review mode the change waits as a `draft`, and `version` is the one that stays live."""

    version: int
    draft: bool


class Model(msgspec.Struct):
    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    name: str
    model: str
    category: str
    tier: str | None
    context_window: int | None
    max_output: int | None
    capabilities: list[str]


class ModelList(msgspec.Struct):
    object: Literal["list"]
    data: list[Model]


class Policy(Stored):
    readers = ("analyst",)

    @documented("Read the live policy", "policy", {200: Document})
    def get(self, request: Request) -> HttpResponse:
        if self.caller.project:
            raise Forbidden("The policy spans projects, so a key that is bound to one cannot read it.")
        policy = snapshot.live.fresh()
        return answer(in_full(policy.document), headers={"ETag": f'"{policy.version}"'})

    @documented(
        "Replace the policy",
        "policy",
        {200: Published, 202: Published},
        body=Document,
        headers=["If-Match"],
        errors=[412],
    )
    def put(self, request: Request) -> HttpResponse:
        name = "policy.yaml" if "yaml" in request.content_type else "policy.json"
        document = read_policy(request.body, name)
        expected = _versions(request.headers.get("If-Match"))
        edit = publish.apply(document, self.caller.author, "Replaced through the API", if_version=expected)
        status, headers = 202 if edit.drafted else 200, {"ETag": f'"{edit.version}"'}
        return answer(Published(edit.version, edit.drafted), status, headers)


def in_full(document: Document) -> dict[str, object]:
    """With every section, even an empty one, so that a program can add to it without looking first."""
    return msgspec.structs.asdict(document)


def _versions(header: str | None) -> int | None:
    if header is None or header.strip() == "*":
        return None
    # A proxy that compresses the answer weakens its ETag.
    if not (found := re.findall(r'(?:^|,)\s*(?:W/)?"?(\d{1,9})"?\s*(?=,|$)', header)):
        raise Stale("`If-Match` is not an ETag of the policy.", "If-Match")
    return max(map(int, found))


class Models(Endpoint):
    readers = ("service", "analyst")

    @documented("List the enabled models, Auto first", "policy", {200: ModelList})
    def get(self, request: Request) -> HttpResponse:
        policy = snapshot.live.get()
        listed = [
            Model(
                each.id,
                "model",
                0,
                each.item.provider,
                each.item.name,
                each.name,
                each.category,
                None if each is policy.auto else each.tier,
                each.item.context_window,
                each.item.max_output,
                list(each.item.capabilities),
            )
            for each in policy.items.values()
            if each.enabled and self._open(each.item.only_for)
        ]
        return answer(ModelList("list", listed))

    def _open(self, only_for: OnlyFor | None) -> bool:
        """A bound key is not shown what only other projects may use."""
        return not only_for or bool(only_for.users) or any(map(self.caller.sees, only_for.projects))
