import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0003_protocols_and_virtual_models"),
    ]

    operations = [
        migrations.CreateModel(
            name="VirtualModel",
            fields=[],
            options={
                "proxy": True,
                "indexes": [],
                "constraints": [],
            },
            bases=("catalog.item",),
        ),
        migrations.AddField(
            model_name="item",
            name="effort",
            field=models.CharField(
                blank=True,
                choices=[
                    ("none", "none"),
                    ("minimal", "minimal"),
                    ("low", "low"),
                    ("medium", "medium"),
                    ("high", "high"),
                    ("xhigh", "xhigh"),
                    ("max", "max"),
                ],
                db_default="",
                default="",
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            name="ProjectHealth",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("cooling_until", models.DateTimeField(null=True)),
                ("failures", models.PositiveIntegerField(default=0)),
                ("cooldowns", models.PositiveIntegerField(default=0)),
                (
                    "caller",
                    models.CharField(
                        blank=True, help_text="A digest, while all the failures are one caller's.", max_length=16
                    ),
                ),
                ("reason", models.CharField(blank=True, max_length=255)),
                ("changed_at", models.DateTimeField(auto_now=True)),
                ("project", models.CharField(max_length=255)),
                (
                    "item",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="catalog.item"),
                ),
            ],
            options={
                "verbose_name_plural": "project health",
                "constraints": [
                    models.UniqueConstraint(fields=("item", "project"), name="one_health_for_item_and_project")
                ],
            },
        ),
    ]
