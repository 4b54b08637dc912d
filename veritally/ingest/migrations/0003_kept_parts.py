import django.db.models.deletion
import django.db.models.manager
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ingest", "0002_held_row_resolution"),
        ("tenants", "0002_strict"),
    ]

    operations = [
        migrations.AlterField(
            model_name="heldrow",
            name="reason",
            field=models.TextField(
                choices=[
                    ("conflict", "Conflict"),
                    ("no price", "No Price"),
                    ("no exchange rate", "No Rate"),
                    ("no usable account", "No Account"),
                    ("unreadable", "Unreadable"),
                    ("needs approval", "Approval"),
                ]
            ),
        ),
        migrations.CreateModel(
            name="KeptPart",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("request", models.BigIntegerField()),
                ("number", models.IntegerField()),
                ("body", models.BinaryField(help_text="JSON, deflated.")),
                (
                    "tenant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to="tenants.tenant"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("tenant", "request", "number"), name="one_part_per_number")
                ],
            },
            managers=[
                ("all_tenants", django.db.models.manager.Manager()),
            ],
        ),
    ]
