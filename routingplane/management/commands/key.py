import argparse
from datetime import timedelta
from typing import Any, TypeVar

import msgspec
from django.core.management import BaseCommand, CommandError, CommandParser
from django.db.models import Q
from django.utils import timezone

from routingplane.access import key_management
from routingplane.access.key_management import COLUMNS, MAX_GRACE_SECONDS, KeyChanges, KeyTerms
from routingplane.access.models import ROLES, ApiKey, number_of
from routingplane.core.errors import Refusal, invalid_from
from rules.engine.vocabulary import MAX_COUNT

T = TypeVar("T")
AUTHOR = "command"
_WHICH = "A key's id, name or prefix, as `key list` shows them."
_CLEARABLE = [name for name in COLUMNS if name not in ("name", "role")]


class Command(BaseCommand):
    help = "Creates, lists, changes, rotates and revokes API keys."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="Prints the new key. It cannot be shown again.")
        create.add_argument("name")
        create.add_argument("--role", choices=ROLES, required=True)
        _add_terms(create)

        change = actions.add_parser("change", help="Changes what is given, and leaves the rest.")
        change.add_argument("key", help=_WHICH)
        change.add_argument("--name")
        change.add_argument("--role", choices=ROLES)
        _add_terms(change)
        change.add_argument("--clear", action="append", default=[], choices=_CLEARABLE, help="Empties this field.")

        rotate = actions.add_parser("rotate", help="Prints a new secret. The key's id, budgets and history stay.")
        rotate.add_argument("key", help=_WHICH)
        rotate.add_argument("--grace-seconds", type=int, default=0, help="How long the old secret goes on working.")

        listing = actions.add_parser("list", help="Prefix, role, project, rate limit, state and name.")
        listing.add_argument("--long", action="store_true", help="Adds the id, the user and the last use.")
        actions.add_parser("revoke", help="Stops a key for good.").add_argument("key", help=_WHICH)

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        try:
            getattr(self, action)(**options)
        except Refusal as refusal:
            raise CommandError(refusal.message) from None

    def create(self, **options: Any) -> None:
        key, secret = key_management.create(_convert(_given(options), KeyTerms), AUTHOR)
        if others := [each.public_id for each in key_management.named(key.name).exclude(pk=key.pk)]:
            self.stderr.write(
                f'Warning: a key called "{key.name}" already exists ({", ".join(others[:5])}), and is not replaced. '
                f"The new one is {key.public_id}. To replace a secret, use `key rotate`.",
                self.style.WARNING,
            )
        self.stdout.write(secret)

    def change(self, key: str, clear: list[str], **options: Any) -> None:
        if not (changes := dict.fromkeys(clear) | _given(options)):
            raise CommandError("Give something to change. `key change --help` lists the options.")
        key_management.change(_find(key), _convert(changes, KeyChanges), AUTHOR)

    def rotate(self, key: str, grace_seconds: int, **options: Any) -> None:
        if not 0 <= grace_seconds <= MAX_GRACE_SECONDS:
            raise CommandError(f"--grace-seconds must be between 0 and {MAX_GRACE_SECONDS:,}.")
        self.stdout.write(key_management.rotate(_find(key), grace_seconds, AUTHOR)[1])

    def revoke(self, key: str, **options: Any) -> None:
        key_management.revoke(_find(key), AUTHOR)

    def list(self, long: bool, **options: Any) -> None:
        for key in ApiKey.objects.select_related("last_use").order_by("id").iterator():
            limit = f"{key.rate_limit}/min" if key.rate_limit else "-"
            columns = [key.prefix, key.role, key.project_id or "-", limit, key.status, key.name]
            if long:
                used = f"{key.last_used_at:%Y-%m-%dT%H:%MZ}" if key.last_used_at else "never"
                columns += [key.public_id, key.user_id or "-", used]
            self.stdout.write("\t".join(columns))


def _add_terms(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", help="Binds a service or analyst key to this project.")
    parser.add_argument("--user", dest="user_id", help="Binds a service or analyst key to this user.")
    parser.add_argument("--model", dest="models", action="append", help="A model that it may ask for. Repeat for more.")
    parser.add_argument("--metadata", action="append", metavar="NAME=VALUE", help="Added to each of its requests.")
    parser.add_argument("--rpm", "--rate-limit", type=int, help="Requests a minute.")
    parser.add_argument("--tpm", type=int, help="Tokens a minute.")
    parser.add_argument("--days", type=int, help="The key expires after this many days.")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    given = {name: options[name] for name in COLUMNS if options.get(name) is not None}
    if given.get("project") == "":
        del given["project"]
    for name, flag in (("rpm", "--rpm or --rate-limit"), ("tpm", "--tpm")):
        if not 1 <= given.get(name, 1) <= MAX_COUNT:
            raise CommandError(f"{flag} must be between 1 and {MAX_COUNT:,}. Leave it out for no limit.")
    if pairs := given.get("metadata"):
        if not all("=" in each for each in pairs):
            raise CommandError("--metadata takes NAME=VALUE, such as team=search.")
        given["metadata"] = dict(each.split("=", 1) for each in pairs)
    if (days := options["days"]) is not None:
        if not 1 <= days <= 36_500:
            raise CommandError("--days must be between 1 and 36,500.")
        given["expires_at"] = timezone.now() + timedelta(days)
    return given


def _convert(given: dict[str, Any], shape: type[T]) -> T:
    try:
        return msgspec.convert(given, shape)
    except msgspec.ValidationError as error:
        raise invalid_from(error) from None


def _find(text: str) -> ApiKey:
    active = ApiKey.objects.filter(revoked_at=None)
    found = list(active.filter(Q(name=text) | Q(prefix=text)) or active.filter(pk=number_of(text) or 0))
    if len(found) != 1:
        raise CommandError(f'{len(found)} active keys are called "{text}". `key list --long` shows prefixes and ids.')
    return found[0]
