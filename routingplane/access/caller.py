"""Who is calling: what a key says about a request, and what the key may see."""

from datetime import datetime
from typing import NamedTuple

from routingplane.core.errors import Forbidden, Invalid
from rules.engine.document import Item
from rules.engine.request import MAX_METADATA_KEYS, Request


class Caller(NamedTuple):
    """`id` is the key's public id. `project` and `user_id` are set where the key is bound to one."""

    id: str
    name: str
    role: str = "service"
    project: str | None = None
    user_id: str | None = None
    # Item ids. An empty set allows every model.
    models: frozenset[str] = frozenset()
    metadata: dict[str, str] | None = None
    rpm: int | None = None
    tpm: int | None = None
    expires_at: datetime | None = None

    @property
    def author(self) -> str:
        return author_of(self.name)

    @property
    def is_bound(self) -> bool:
        return bool(self.project or self.user_id)

    def require(self, *roles: str) -> None:
        """An operator may do everything."""
        if self.role != "operator" and self.role not in roles:
            needed = " or ".join((*roles, "operator"))
            raise Forbidden(f"This needs a key with the role {needed}; this one's role is {self.role}.")

    def own_project(self, named: str | None) -> str | None:
        """The project that the caller means: a bound key's own by default, and never another."""
        if self.project and named and named != self.project:
            raise Forbidden(f'This key is bound to the project "{self.project}".', "project")
        return named or self.project

    def own_user(self, named: str | None) -> str | None:
        """The user that the caller means: a bound key's own by default, and never another."""
        if self.user_id and named and named != self.user_id:
            raise Forbidden(f'This key is bound to the user "{self.user_id}".', "user_id")
        return self.user_id or named

    def sees(self, project: str | None) -> bool:
        return not self.project or project == self.project

    def sees_user(self, user_id: str | None) -> bool:
        return not self.user_id or user_id == self.user_id

    def sees_item(self, item: Item) -> bool:
        """Whether some request of this key could be one of those that the item is reserved for."""
        only_for = item.only_for
        return not only_for or any(map(self.sees_user, only_for.users)) or any(map(self.sees, only_for.projects))

    def apply_to(self, request: Request) -> None:
        """Give the request this key's project, user and metadata. Naming another project or user is refused."""
        request.project = self.own_project(request.project)
        request.user_id = self.own_user(request.user_id)
        if self.metadata:
            request.metadata = (request.metadata or {}) | self.metadata
            if len(request.metadata) > MAX_METADATA_KEYS:
                message = f"With the key's own, `metadata` has more entries than the limit of {MAX_METADATA_KEYS}."
                raise Invalid(message, "metadata")


def author_of(key_name: str) -> str:
    """How a key is named as the author of a change."""
    return f"key {key_name}"
