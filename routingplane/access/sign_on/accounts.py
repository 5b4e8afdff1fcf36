"""From what the provider says about a person to an admin user with roles."""

import logging
import re
from itertools import count
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.db import transaction

from routingplane.access.models import SignOnIdentity
from routingplane.core import database
from routingplane.core.errors import Forbidden
from routingplane.core.language import Phrase

log = logging.getLogger(__name__)
Claims = dict[str, Any]
_MAX_NAME = 140


def user_for(claims: Claims) -> User:
    """Make or update the person's user. It is found by issuer and subject alone, never by name or e-mail address."""
    groups = _groups_in(claims)
    wanted = {role for role, giving in settings.OIDC_ROLE_GROUPS.items() if groups.intersection(giving)}
    superuser = "superuser" in wanted
    roles = [role for role in Group.objects.all() if role.name.lower() in wanted]
    for missing in wanted - {"superuser", *(role.name.lower() for role in roles)}:
        log.warning("OIDC_%s_GROUPS is set, but no role has that name", missing.upper())
    admitted = superuser or bool(roles)

    with transaction.atomic():
        database.lock("sign-on")
        user = User.objects.filter(sign_on__issuer=claims["iss"], sign_on__subject=claims["sub"]).first()
        if not user and admitted:
            user = User.objects.create_user(_free_name(claims))
            SignOnIdentity.objects.create(user=user, issuer=claims["iss"], subject=claims["sub"])
        if user:
            # Also for someone who is refused below, so that their other sessions lose their rights too.
            user.is_staff, user.is_superuser = admitted, superuser
            user.email = _text(claims, "email")
            user.first_name, user.last_name = _text(claims, "given_name"), _text(claims, "family_name")
            user.save()
            user.groups.set(roles)

    if not user or not admitted:
        if not groups:
            claim = settings.OIDC_GROUPS_CLAIM
            raise Forbidden(Phrase('The provider named none of your groups in the claim "{claim}".', claim=claim))
        raise Forbidden(Phrase("None of your groups has a role here. Ask an administrator for access."))
    if not user.is_active:
        raise Forbidden(Phrase("Your account here has been switched off."))
    return user


def _groups_in(claims: Claims) -> set[str]:
    """The claim holds a list of names, or one name. A dotted path such as `realm_access.roles` reads a nested claim."""
    name: str = settings.OIDC_GROUPS_CLAIM
    value: Any = claims
    for step in [name] if name in claims else name.split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return {each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)}


def _text(claims: Claims, name: str) -> str:
    value = claims.get(name)
    return value.replace("\0", "")[:_MAX_NAME] if isinstance(value, str) else ""


def _free_name(claims: Claims) -> str:
    given = _text(claims, "preferred_username") or _text(claims, "email") or _text(claims, "sub")
    name = re.sub(r"[^\w.@+-]", "_", given)
    names = (name if number == 1 else f"{name}-{number}" for number in count(1))
    return next(each for each in names if not User.objects.filter(username__iexact=each).exists())
