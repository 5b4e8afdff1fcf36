"""The policy document."""

import re

import msgspec
from django.http import HttpResponse
from rest_framework.request import Request

from routingplane.api.base import Stored, answer
from routingplane.api.schema import documented
from routingplane.core.errors import Forbidden, Stale
from rules import publish, snapshot
from rules.engine.document import Document
from rules.files.policy_file import read_policy


class Published(msgspec.Struct):
    """In review mode the change waits as a `draft`, and `version` is the one that stays live."""

    version: int
    draft: bool


class Policy(Stored):
    readers = ("analyst",)

    @documented("Read the live policy", "policy", {200: Document})
    def get(self, request: Request) -> HttpResponse:
        if self.caller.is_bound:
            raise Forbidden("The policy spans projects and users, so a key that is bound to one cannot read it.")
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
