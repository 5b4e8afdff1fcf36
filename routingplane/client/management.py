"""Keys, projects, budgets and wallets: `client.keys`, `client.projects`, `client.budgets` and `client.wallets`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Unpack

from routingplane.client.management_shapes import (
    Amount,
    Budget,
    BudgetFields,
    Key,
    KeyChanges,
    KeyFields,
    KeyStatus,
    KeyWithSecret,
    Page,
    Project,
    ProjectFields,
    Wallet,
)
from routingplane.client.transport import Transport, path, with_query


class _Routes:
    def __init__(self, transport: Transport) -> None:
        self._call, self._pages = transport.call, transport.pages


class Keys(_Routes):
    """These need an operator key."""

    def create(self, name: str, **fields: Unpack[KeyFields]) -> KeyWithSecret:
        return self._call("/keys", {"name": name, **fields}, KeyWithSecret, repeatable=False)

    def get(self, key_id: str) -> Key:
        return self._call(path("keys", key_id), None, Key)

    def list(
        self,
        *,
        name: str | None = None,
        project: str | None = None,
        user_id: str | None = None,
        status: KeyStatus | None = None,
    ) -> Iterator[Key]:
        return self._pages("/keys", Page[Key], name=name, project=project, user_id=user_id, status=status)

    def change(self, key_id: str, **fields: Unpack[KeyChanges]) -> Key:
        """A field that is left out stays as it is. None clears it."""
        return self._call(path("keys", key_id), fields, Key, method="PATCH")

    def rotate(self, key_id: str, *, grace_seconds: int = 0) -> KeyWithSecret:
        body = {"grace_seconds": grace_seconds}
        return self._call(path("keys", key_id, "rotate"), body, KeyWithSecret, repeatable=False)

    def revoke(self, key_id: str) -> Key:
        return self._call(path("keys", key_id), None, Key, method="DELETE")


class Projects(_Routes):
    def put(self, project: str, **fields: Unpack[ProjectFields]) -> Project:
        """Create the project or replace it whole: a field that is left out goes back to its default."""
        return self._call(path("projects", project), fields, Project, method="PUT")

    def get(self, project: str) -> Project:
        return self._call(path("projects", project), None, Project)

    def list(self) -> Iterator[Project]:
        return self._pages("/projects", Page[Project])


class Budgets(_Routes):
    def put(self, project: str, name: str, cap_usd: Amount, **fields: Unpack[BudgetFields]) -> Budget:
        """Create the budget or replace it whole: a field that is left out goes back to its default."""
        body = {"cap_usd": cap_usd, **fields}
        return self._call(path("projects", project, "budgets", name), body, Budget, method="PUT")

    def get(self, project: str, name: str, *, user_id: str | None = None, key: str | None = None) -> Budget:
        """Give `user_id` or `key` for one holder's share of a per-user or per-key budget."""
        address = with_query(path("projects", project, "budgets", name), user_id=user_id, key=key)
        return self._call(address, None, Budget)

    def list(self, project: str, *, user_id: str | None = None, key: str | None = None) -> Iterator[Budget]:
        return self._pages(path("projects", project, "budgets"), Page[Budget], user_id=user_id, key=key)

    def delete(self, project: str, name: str) -> None:
        self._call(path("projects", project, "budgets", name), None, dict, method="DELETE", repeatable=False)


class Wallets(_Routes):
    def get(self, project: str, user_id: str) -> Wallet:
        return self._call(path("projects", project, "wallets", user_id), None, Wallet)

    def grant(
        self,
        project: str,
        user_id: str,
        credits: Amount,
        *,
        reference: str,
        expires_at: datetime | None = None,
        reason: str = "",
    ) -> Wallet:
        """The same `reference` again changes nothing, so this is safe to repeat. A negative amount takes back."""
        body = {"credits": credits, "reference": reference, "expires_at": expires_at, "reason": reason}
        return self._call(path("projects", project, "wallets", user_id, "grants"), body, Wallet)
