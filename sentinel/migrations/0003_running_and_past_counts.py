from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("sentinel", "0002_audit_passes_and_hours")]

    operations = [
        migrations.RemoveConstraint("meter", "one_meter_per_key"),
        migrations.RemoveConstraint("minutecount", "one_count_per_minute"),
        migrations.RemoveIndex("tick", "tick_by_time"),
        migrations.RenameModel("Meter", "RunningCount"),
        migrations.RenameModel("Tick", "PastCount"),
        migrations.RenameField("pastcount", "meter", "running_count"),
        migrations.RenameField("polledrise", "meter", "running_count"),
        migrations.RenameField("minutecount", "meter", "running_count"),
        migrations.AlterField(
            "runningcount",
            "incident",
            models.OneToOneField(
                "sentinel.incident", models.SET_NULL, null=True, related_name="running_count"
            ),
        ),
        migrations.AlterField(
            "pastcount",
            "running_count",
            models.ForeignKey(
                "sentinel.runningcount", models.CASCADE, related_name="past_counts", db_index=False
            ),
        ),
        migrations.AddConstraint(
            "runningcount", models.UniqueConstraint(fields=("kind", "key"), name="one_count_per_key")
        ),
        migrations.AddConstraint(
            "minutecount",
            models.UniqueConstraint(fields=("running_count", "minute"), name="one_count_per_minute"),
        ),
        migrations.AddIndex(
            "pastcount", models.Index(fields=["running_count", "at", "total"], name="past_count_by_time")
        ),
    ]
