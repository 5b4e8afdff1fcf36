from datetime import timedelta
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError, CommandParser
from django.utils import timezone

from billing.models import Project
from routingplane.access import keys
from routingplane.access.models import ROLES, ApiKey
from rules.engine.vocabulary import MAX_COUNT


class Command(BaseCommand):
    help = "Creates, lists and revokes API keys."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        actions = parser.add_subparsers(dest="action", required=True)
        create = actions.add_parser("create", help="Prints the new key. It cannot be shown again.")
        create.add_argument("name")
        create.add_argument("--role", choices=ROLES, required=True)
        create.add_argument("--project", help="Binds a service or analyst key to this project.")
        create.add_argument("--days", type=int, help="The key expires after this many days.")
        create.add_argument("--rate-limit", type=int, help="Requests a minute.")
        actions.add_parser("list")
        actions.add_parser("revoke").add_argument("key", help="A key's name or prefix, as `key list` shows them.")

    def handle(self, *args: Any, action: str, **options: Any) -> None:
        getattr(self, action)(**options)

    def create(self, name: str, role: str, project: str | None, days: int | None, **options: Any) -> None:
        if project and not Project.objects.filter(id=project).exists():
            raise CommandError(f'No project has the id "{project}".')
        if days is not None and not 1 <= days <= 36_500:
            raise CommandError("--days must be between 1 and 36,500.")
        if (limit := options["rate_limit"]) is not None and not 1 <= limit <= MAX_COUNT:
            raise CommandError(f"--rate-limit must be between 1 and {MAX_COUNT:,}. Leave it out for no limit.")
        key = ApiKey(name=name, role=role, project_id=project, rate_limit=limit, created_by="command")
        key.expires_at = timezone.now() + timedelta(days) if days else None
        try:
            key.full_clean(exclude=["prefix", "digest"])
        except ValidationError as error:
            faults = [f"{field}: {text}" for field, texts in error.message_dict.items() for text in texts]
            raise CommandError(" ".join(fault.removeprefix("__all__: ") for fault in faults)) from None
        self.stdout.write(keys.create(key))

    def list(self, **options: Any) -> None:
        for key in ApiKey.objects.order_by("id"):
            expired = key.expires_at and key.expires_at <= timezone.now()
            state = "revoked" if key.revoked_at else "expired" if expired else "active"
            limit = f"{key.rate_limit}/min" if key.rate_limit else "-"
            self.stdout.write("\t".join([key.prefix, key.role, key.project_id or "-", limit, state, key.name]))

    def revoke(self, key: str, **options: Any) -> None:
        active = ApiKey.objects.filter(revoked_at=None)
        found = [each.pk for each in active if key in (each.name, each.prefix)]
        if len(found) != 1:
            raise CommandError(f'{len(found)} active keys are called "{key}". `key list` shows their prefixes.')
        keys.revoke(found)
