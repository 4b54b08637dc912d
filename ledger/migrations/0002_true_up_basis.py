from django.db import migrations


class Migration(migrations.Migration):
    """Only the class is renamed. Its table stays as it is."""

    dependencies = [("ledger", "0001_initial")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterModelTable("Cover", "ledger_cover"),
                migrations.RenameModel("Cover", "TrueUpBasis"),
            ]
        )
    ]
