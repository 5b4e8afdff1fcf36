from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("billing", "0005_scoped_posting"),
    ]

    operations = [
        migrations.AddField(
            model_name="repricing",
            name="rates",
            field=models.JSONField(help_text="The price and the credit rates that it applied.", null=True),
        ),
    ]
