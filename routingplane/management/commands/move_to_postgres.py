from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from routingplane.core import database
from routingplane.management.database_copy import copy_database


class Command(BaseCommand):
    help = "Copies the embedded database in ROUTINGPLANE_HOME to the new PostgreSQL database at DATABASE_URL."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        if not database.is_postgres():
            raise CommandError("Set DATABASE_URL to the PostgreSQL database to move to.")
        rows = copy_database(settings.HOME / "routingplane.sqlite3")
        self.stdout.write(f"Copied {rows:,} rows. The embedded database is unchanged.")
        if (secret := settings.HOME / "secret").exists():
            self.stdout.write(f"Set SECRET_KEY to the text in {secret}, or stored provider keys cannot be read.")
