"""Users' wallets of prepaid credits."""

from datetime import UTC, datetime

import msgspec
from django.http import HttpResponse
from rest_framework.request import Request

from billing import wallets
from billing.wallets import GrantTerms
from routingplane.api.base import answer, body_of
from routingplane.api.projects import OnProjects
from routingplane.api.schema import documented
from routingplane.core.errors import NotFound
from rules.engine.money import spell

_TAG = "wallets"


class ExpiringCredits(msgspec.Struct):
    """What is left of a grant that will lapse."""

    reference: str
    credits: str
    expires_at: datetime | None


class Wallet(msgspec.Struct):
    """The balance is grants less settled and lapsed credits. `held_credits` of it are held for running calls."""

    project: str
    user_id: str
    balance_credits: str
    held_credits: str
    expiring: list[ExpiringCredits]


def _wallet(project: str, user_id: str) -> Wallet:
    found = wallets.contents(project, user_id, datetime.now(UTC))
    expiring = [ExpiringCredits(each.reference, spell(each.remaining), each.expires_at) for each in found.expiring]
    return Wallet(project, user_id, spell(found.balance), spell(found.held), expiring)


class OneWallet(OnProjects):
    @documented("Read a user's wallet", _TAG, {200: Wallet}, errors=[404])
    def get(self, request: Request, id: str, user_id: str) -> HttpResponse:
        self.project(id)
        if not self.caller.sees_user(user_id):
            raise NotFound("This key can read only its own user's wallet.", "user_id")
        return answer(_wallet(id, user_id))


class Grants(OnProjects):
    @documented("Grant credits, or take them back", _TAG, {200: Wallet}, body=GrantTerms, errors=[404, 409])
    def post(self, request: Request, id: str, user_id: str) -> HttpResponse:
        wallets.grant(self.project(id).id, user_id, body_of(request, GrantTerms), self.caller.author)
        return answer(_wallet(id, user_id))
