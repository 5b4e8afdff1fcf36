from typing import Any

import msgspec
from django.core.management import BaseCommand, CommandError, CommandParser

from routingplane.audit.models import ERASED
from routingplane.pipeline import erasure
from routingplane.workbench.models import Replay
from rules import draft
from rules.engine.document import Document
from rules.engine.vocabulary import MAX_ID


class Command(BaseCommand):
    help = "Erases a user's id from all records, and keeps the totals. It cannot be undone."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("user_id", help="As your services send it.")

    def handle(self, *args: Any, user_id: str, **options: Any) -> None:
        if not 0 < len(user_id) <= MAX_ID:
            raise CommandError(f"A user's id has from 1 to {MAX_ID} characters.")
        changed = erasure.erase(user_id)
        # A replay keeps the policy that it tried, and can be run again.
        replays = Replay.objects.values_list("id", "document").iterator(1)
        listing = [n for n, text in replays if erasure.lists(msgspec.json.decode(text, type=Document), user_id)]
        changed["stored replays"] = Replay.objects.filter(id__in=listing).delete()[0]
        if changed.total():
            self.stdout.write(f'Erased. What is kept for the totals now names a random user, "{ERASED}…".')
            for kind, count in (+changed).items():
                self.stdout.write(f"{count:>9,}  {kind}")
        else:
            self.stdout.write("No record holds this id.")
        if erasure.lists(draft.read(), user_id):
            self.stdout.write("The policy still lists this user. Take them out of its rules and models.")
        if versions := [str(number) for number in erasure.versions_that_list(user_id)]:
            self.stdout.write(f"Published versions cannot be changed, and these list the user: {', '.join(versions)}.")
