"""The kinds of request come from their register, so that a new one needs no migration. No SQL runs."""

from django.db import migrations, models

import adjustments.models


class Migration(migrations.Migration):
    dependencies = [("adjustments", "0001_initial")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField("request", "kind", models.TextField(choices=adjustments.models.kind_labels))
            ]
        )
    ]
