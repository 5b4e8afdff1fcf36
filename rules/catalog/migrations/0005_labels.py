import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("catalog", "0004_project_health_and_effort"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="item",
            options={
                "ordering": (models.Case(models.When(id="auto", then=0), default=1), "order", "id"),
                "verbose_name": "model",
                "verbose_name_plural": "models",
            },
        ),
        migrations.AlterModelOptions(
            name="provider",
            options={"ordering": ("id",), "verbose_name": "provider", "verbose_name_plural": "providers"},
        ),
        migrations.AlterModelOptions(
            name="virtualmodel",
            options={"verbose_name": "virtual model", "verbose_name_plural": "virtual models"},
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
                verbose_name="category",
            ),
        ),
        migrations.AlterField(
            model_name="item",
            name="enabled",
            field=models.BooleanField(default=True, verbose_name="enabled"),
        ),
        migrations.AlterField(
            model_name="item",
            name="id",
            field=models.CharField(max_length=255, primary_key=True, serialize=False, verbose_name="id"),
        ),
        migrations.AlterField(
            model_name="item",
            name="in_service",
            field=models.BooleanField(default=True, verbose_name="in service"),
        ),
        migrations.AlterField(
            model_name="item",
            name="name",
            field=models.CharField(blank=True, max_length=255, verbose_name="name"),
        ),
        migrations.AlterField(
            model_name="item",
            name="order",
            field=models.IntegerField(default=0, verbose_name="order"),
        ),
        migrations.AlterField(
            model_name="item",
            name="provider",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="items",
                to="catalog.provider",
                verbose_name="provider",
            ),
        ),
        migrations.AlterField(
            model_name="item",
            name="tier",
            field=models.CharField(
                blank=True,
                choices=[("lite", "lite"), ("default", "default"), ("craft", "craft")],
                max_length=10,
                verbose_name="tier",
            ),
        ),
        migrations.AlterField(
            model_name="provider",
            name="id",
            field=models.CharField(max_length=255, primary_key=True, serialize=False, verbose_name="id"),
        ),
        migrations.AlterField(
            model_name="provider",
            name="in_service",
            field=models.BooleanField(default=True, verbose_name="in service"),
        ),
        migrations.AlterField(
            model_name="provider",
            name="name",
            field=models.CharField(blank=True, max_length=255, verbose_name="name"),
        ),
    ]
