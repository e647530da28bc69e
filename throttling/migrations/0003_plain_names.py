from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("throttling", "0002_hand_over_suppression")]

    operations = [
        migrations.RenameModel("Odometer", "GateTotal"),
        migrations.RenameModel("Reading", "PastTotal"),
        migrations.RenameIndex("pasttotal", old_name="reading_by_time", new_name="past_total_by_time"),
        migrations.RenameField("arrival", "strikes", "failed_calls"),
    ]
