"""`routingplane X` and `python manage.py X`."""

import io
import os
import sys

from routingplane import __version__
from routingplane.core.memory import loading

# These need no tables, or look after them themselves.
_UNPREPARED = {"help", "check", "demo", "migrate", "makemigrations", "showmigrations", "sqlmigrate"}


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "routingplane.settings")
    # What commands print is piped into files, which are UTF-8 whatever the locale.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    command = sys.argv[1] if len(sys.argv) > 1 else "help"
    if command in ("version", "--version"):
        print(f"routingplane {__version__}")
        return
    if command == "demo":
        _leave_for_demo_home()

    with loading():
        import django
        from django.core.exceptions import ImproperlyConfigured
        from django.core.management import CommandError, execute_from_command_line, get_commands
        from django.db import OperationalError

        from routingplane.core.errors import Refusal

        try:
            django.setup()
        except ImproperlyConfigured as error:
            sys.exit(f"Error: {error}")
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        _list_own_commands()
        return
    try:
        if command in get_commands() and command not in _UNPREPARED and not {"-h", "--help"} & set(sys.argv):
            from routingplane.management.install import prepare

            prepare()
        execute_from_command_line(["routingplane", *sys.argv[1:]])
    except (CommandError, Refusal) as error:
        sys.exit(f"Error: {error}")
    except OperationalError as error:
        sys.exit(f"Error: the database cannot be used: {error}")


def _list_own_commands() -> None:
    """Django's list would bury them among some forty of its own."""
    from django.core.management import get_commands, load_command_class

    print("usage: routingplane COMMAND [--help]\n")
    for name, app in sorted(get_commands().items()):
        if app == "routingplane" or name in ("createsuperuser", "migrate"):
            print(f"  {name:<18}{load_command_class(app, name).help}")
    print("\n`routingplane --version` prints the version. `routingplane help` also lists Django's commands.")


def _leave_for_demo_home() -> None:
    """The demo never touches a real installation."""
    home = os.environ.get("ROUTINGPLANE_HOME")
    os.environ["ROUTINGPLANE_HOME"] = os.path.join(home, "demo") if home else ".routingplane-demo"
    os.environ["ROUTINGPLANE_DEMO"] = "true"
    for name in ("DATABASE_URL", "REDIS_URL"):
        os.environ.pop(name, None)
