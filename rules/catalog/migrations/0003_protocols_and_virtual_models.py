from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0002_health_evidence"),
    ]

    operations = [
        migrations.AddField(
            model_name="item",
            name="max_parallel",
            field=models.PositiveIntegerField(blank=True, null=True, verbose_name="calls at once"),
        ),
        migrations.AddField(
            model_name="item",
            name="protocol",
            field=models.JSONField(
                blank=True, help_text="One protocol or a list. Empty means the provider's.", null=True
            ),
        ),
        migrations.AddField(
            model_name="item",
            name="rpm",
            field=models.PositiveIntegerField(blank=True, null=True, verbose_name="requests per minute"),
        ),
        migrations.AddField(
            model_name="item",
            name="target",
            field=models.JSONField(blank=True, help_text="What a virtual model chooses from.", null=True),
        ),
        migrations.AddField(
            model_name="item",
            name="tpm",
            field=models.PositiveIntegerField(blank=True, null=True, verbose_name="tokens per minute"),
        ),
        migrations.AddField(
            model_name="provider",
            name="auth",
            field=models.CharField(db_default="key", default="key", max_length=10),
        ),
        migrations.AddField(
            model_name="provider",
            name="cache",
            field=models.CharField(db_default="auto", default="auto", max_length=10),
        ),
        migrations.AddField(
            model_name="provider",
            name="drop",
            field=models.JSONField(blank=True, db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="provider",
            name="headers",
            field=models.JSONField(blank=True, db_default={}, default=dict),
        ),
        migrations.AddField(
            model_name="provider",
            name="protocol",
            field=models.JSONField(blank=True, help_text="One protocol or a list. Empty means chat.", null=True),
        ),
        migrations.AddField(
            model_name="provider",
            name="region",
            field=models.CharField(blank=True, db_default="", default="", max_length=255),
        ),
        migrations.AddField(
            model_name="provider",
            name="retries",
            field=models.PositiveSmallIntegerField(db_default=1, default=1),
        ),
        migrations.AlterField(
            model_name="item",
            name="category",
            field=models.CharField(
                choices=[
                    ("llm", "llm"),
                    ("image", "image"),
                    ("video", "video"),
                    ("audio", "audio"),
                    ("embedding", "embedding"),
                ],
                default="llm",
                max_length=10,
            ),
        ),
    ]
