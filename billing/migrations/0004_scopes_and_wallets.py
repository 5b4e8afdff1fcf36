from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("billing", "0003_repricing_and_thresholds"),
    ]

    operations = [
        migrations.CreateModel(
            name="Filter",
            fields=[
                ("id", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("project", models.CharField(db_index=True, max_length=255)),
                ("per", models.CharField(blank=True, choices=[("user", "user"), ("key", "key")], max_length=4)),
                ("only", models.JSONField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("project", models.CharField(max_length=255)),
                ("user_id", models.CharField(max_length=255)),
                ("reference", models.CharField(max_length=255)),
                ("credits", models.BigIntegerField()),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "remaining",
                    models.BigIntegerField(help_text="What was left of it at the wallet's last grant or lapse."),
                ),
                ("balance_after", models.BigIntegerField()),
                (
                    "announced",
                    models.CharField(blank=True, help_text="The last wallet event since this grant.", max_length=12),
                ),
                ("author", models.CharField(max_length=255)),
                ("reason", models.CharField(blank=True, max_length=255)),
                ("created_at", models.DateTimeField()),
            ],
            options={
                "default_permissions": ("add",),
            },
        ),
        migrations.CreateModel(
            name="Wakeup",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("project", models.CharField(db_index=True, max_length=255)),
                ("due_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Wallet",
            fields=[],
            options={
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("billing.balance",),
        ),
        migrations.AddField(
            model_name="balance",
            name="changed",
            field=models.BooleanField(db_default=True, default=True, help_text="Its thresholds have to be checked."),
        ),
        migrations.AddField(
            model_name="balance",
            name="checkpoint",
            field=models.BigIntegerField(help_text="This wallet's balance at its last grant or lapse.", null=True),
        ),
        migrations.AddField(
            model_name="balance",
            name="holder",
            field=models.CharField(db_default="", default="", max_length=255),
        ),
        migrations.AddField(
            model_name="balance",
            name="lapses_at",
            field=models.DateTimeField(help_text="When the next grant of this wallet expires.", null=True),
        ),
        migrations.AddField(
            model_name="balance",
            name="scope",
            field=models.CharField(db_default="", default="", max_length=32),
        ),
        migrations.AddField(
            model_name="budget",
            name="caps",
            field=models.JSONField(
                blank=True, help_text="Other caps for single users or keys, by their id.", null=True
            ),
        ),
        migrations.AddField(
            model_name="budget",
            name="changed",
            field=models.BooleanField(db_default=True, default=True, editable=False),
        ),
        migrations.AddField(
            model_name="budget",
            name="only",
            field=models.JSONField(
                blank=True, help_text="The users, keys and metadata that it is limited to.", null=True
            ),
        ),
        migrations.AddField(
            model_name="budget",
            name="per_key",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="entry",
            name="held_credits",
            field=models.BigIntegerField(help_text="The change in what the user's wallet holds.", null=True),
        ),
        migrations.AddField(
            model_name="entry",
            name="key_id",
            field=models.CharField(max_length=255, null=True),
        ),
        migrations.AddField(
            model_name="entry",
            name="metadata",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="entry",
            name="requested",
            field=models.CharField(help_text="The item that the caller asked for.", max_length=255, null=True),
        ),
        migrations.AddField(
            model_name="entry",
            name="wallet",
            field=models.BigIntegerField(help_text="The change in the balance of the user's wallet.", null=True),
        ),
        migrations.AddField(
            model_name="project",
            name="low_credits",
            field=models.PositiveBigIntegerField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="project",
            name="prepaid",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="ticket",
            name="announced",
            field=models.BooleanField(db_default=False, default=False, help_text="Its pause has been announced."),
        ),
        migrations.AddField(
            model_name="ticket",
            name="credits",
            field=models.BigIntegerField(db_default=0, default=0, help_text="The credits that it holds in a wallet."),
        ),
        migrations.AddField(
            model_name="ticket",
            name="needs",
            field=models.BigIntegerField(db_default=0, default=0, help_text="The room that it needs there."),
        ),
        migrations.AddField(
            model_name="ticket",
            name="queue",
            field=models.CharField(
                db_default="",
                default="",
                help_text="While paused: the budget or wallet that it waits for.",
                max_length=300,
            ),
        ),
        migrations.AlterField(
            model_name="balance",
            name="user_id",
            field=models.CharField(blank=True, max_length=255, null=True),
        ),
        migrations.AlterField(
            model_name="entry",
            name="kind",
            field=models.CharField(
                choices=[
                    ("hold", "hold"),
                    ("release", "release"),
                    ("charge", "charge"),
                    ("attempt", "attempt"),
                    ("expiry", "expiry"),
                    ("reversal", "reversal"),
                    ("correction", "correction"),
                    ("grant", "grant"),
                    ("refund", "refund"),
                    ("lapse", "lapse"),
                ],
                max_length=12,
            ),
        ),
        migrations.AddIndex(
            model_name="balance",
            index=models.Index(condition=models.Q(("changed", True)), fields=["id"], name="balance_changed"),
        ),
        migrations.AddIndex(
            model_name="budget",
            index=models.Index(condition=models.Q(("changed", True)), fields=["id"], name="budget_changed"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                condition=models.Q(("key_id__isnull", False)), fields=["key_id", "period_at"], name="entry_by_key"
            ),
        ),
        migrations.AddIndex(
            model_name="ticket",
            index=models.Index(
                condition=models.Q(("status", "paused")), fields=["project", "queue", "needs"], name="ticket_queue"
            ),
        ),
        migrations.AddConstraint(
            model_name="balance",
            constraint=models.UniqueConstraint(
                condition=models.Q(("scope__gt", "")),
                fields=("project", "scope", "holder", "ends", "starts"),
                name="one_scoped_balance_a_span",
            ),
        ),
        migrations.AddIndex(
            model_name="grant",
            index=models.Index(condition=models.Q(("remaining__gt", 0)), fields=["expires_at"], name="grant_to_lapse"),
        ),
        migrations.AddConstraint(
            model_name="grant",
            constraint=models.UniqueConstraint(
                fields=("user_id", "project", "reference"), name="a_reference_is_granted_once"
            ),
        ),
    ]
