from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("rules", "0002_version_summary"),
    ]

    operations = [
        migrations.AddField(
            model_name="rule",
            name="serves",
            field=models.JSONField(blank=True, help_text="Virtual models. Empty means Auto.", null=True),
        ),
    ]
