from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("access", "0003_key_history"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="apikey",
            options={"verbose_name": "API key", "verbose_name_plural": "API keys"},
        ),
        migrations.AlterField(
            model_name="apikey",
            name="name",
            field=models.CharField(max_length=200, verbose_name="name"),
        ),
        migrations.AlterField(
            model_name="apikey",
            name="role",
            field=models.CharField(
                choices=[("service", "service"), ("operator", "operator"), ("analyst", "analyst")],
                default="service",
                max_length=10,
                verbose_name="role",
            ),
        ),
    ]
