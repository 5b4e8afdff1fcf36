import secrets
import shlex
import sys
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import BaseCommand, CommandParser

from routingplane.access import key_management
from routingplane.access.key_management import KeyTerms
from routingplane.demo import sample
from routingplane.management import install
from routingplane.server import start
from rules.models import Version

HOST = "127.0.0.1"
KEY_NAME = "demo"
REQUEST = '{"model": "auto", "user_id": "user-1", "prompt": "Hello"}'


class Command(BaseCommand):
    help = "Serves a sample policy and sample traffic, from a home of its own."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=8000)

    def handle(self, *args: Any, port: int, **options: Any) -> None:
        start.check_port(HOST, port)
        install.prepare()
        address = f"http://{HOST}:{port}"
        if Version.objects.filter(author=sample.AUTHOR).exists():
            sample.move_provider(f"{address}/simulated/v1")
        else:
            self.stdout.write("Sending two weeks of sample traffic through the pipeline...")
            self.stdout.flush()
            sample.install(f"{address}/simulated/v1")

        password = secrets.token_hex(8)
        user = User.objects.update_or_create(username="admin", defaults={"is_staff": True, "is_superuser": True})[0]
        user.set_password(password)
        user.save()
        for old in key_management.named(KEY_NAME).filter(created_by=sample.AUTHOR):
            key_management.revoke(old, sample.AUTHOR)
        _, key = key_management.create(KeyTerms(KEY_NAME, "operator"), sample.AUTHOR)
        command = shlex.join([sys.executable, "-m", "routingplane"])
        self.stdout.write(f"""
Admin:     {address}/admin/
User:      admin
Password:  {password}
API key:   {key}

curl {address}/v1/route -H 'Authorization: Bearer {key}' -d '{REQUEST}'

ROUTINGPLANE_HOME={shlex.quote(str(settings.HOME))} {command} ledger verify

Its providers are simulated. To start afresh, delete {settings.HOME}
""")
        start.serve(HOST, port, 1)
