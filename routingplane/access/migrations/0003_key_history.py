"""Copy each key's history out of the admin's log, which loses a person's entries when that person is deleted."""

from typing import Any

from django.db import migrations


def copy_history(apps: Any, schema_editor: Any) -> None:
    ApiKey, KeyEvent = apps.get_model("access", "ApiKey"), apps.get_model("access", "KeyEvent")
    keys = {str(key.pk): key for key in ApiKey.objects.all()}
    events = [
        KeyEvent(key=key, action="created", key_name=key.name, author=key.created_by, at=key.created_at)
        for key in keys.values()
    ]
    entries = apps.get_model("admin", "LogEntry").objects.filter(
        content_type__app_label="access", content_type__model="apikey", action_flag=2
    )
    revoked_by = {}
    for entry in entries.select_related("user"):
        if entry.change_message == "Revoked":
            revoked_by[entry.object_id] = entry.user.username
        elif key := keys.get(entry.object_id):
            change = {"detail": entry.change_message, "author": entry.user.username, "at": entry.action_time}
            events.append(KeyEvent(key=key, action="changed", key_name=key.name, **change))
    events += [
        KeyEvent(key=key, action="revoked", key_name=key.name, author=revoked_by.get(number, ""), at=key.revoked_at)
        for number, key in keys.items()
        if key.revoked_at
    ]
    KeyEvent.objects.bulk_create(events, batch_size=500)


class Migration(migrations.Migration):
    dependencies = [("access", "0002_identities"), ("admin", "0003_logentry_add_action_flag_choices")]

    operations = [migrations.RunPython(copy_history, migrations.RunPython.noop)]
