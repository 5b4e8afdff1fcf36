from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser

from routingplane.server.start import serve


class Command(BaseCommand):
    help = "Runs the admin and the API on a production server."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--workers", type=int, default=1, help="Web processes. One a core is plenty.")

    def handle(self, *args: Any, host: str, port: int, workers: int, **options: Any) -> None:
        if workers < 1:
            raise CommandError("--workers must be 1 or more.")
        serve(host, port, workers)
