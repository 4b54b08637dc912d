from django.db import migrations


class Migration(migrations.Migration):
    """Only the class is renamed. Its table stays as it is."""

    dependencies = [("ingest", "0001_initial")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterModelTable("Settlement", "ingest_settlement"),
                migrations.RenameModel("Settlement", "HeldRowResolution"),
            ]
        )
    ]
