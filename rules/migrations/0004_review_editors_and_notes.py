from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("rules", "0003_rule_serves"),
    ]

    operations = [
        migrations.AddField(
            model_name="review",
            name="editor_ids",
            field=models.JSONField(blank=True, help_text="The editors' accounts, which outlast a new name.", null=True),
        ),
        migrations.AddField(
            model_name="review",
            name="environment",
            field=models.JSONField(blank=True, help_text="Variables that wait in the draft.", null=True),
        ),
        migrations.AddField(
            model_name="review",
            name="notes",
            field=models.JSONField(
                blank=True, help_text="What editors and the approver wrote about the draft.", null=True
            ),
        ),
    ]
