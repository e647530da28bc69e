import datetime

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("portal", "0004_api_versions_and_downloads"),
    ]

    operations = [
        migrations.AddField(
            model_name="account",
            name="block_grace",
            field=models.DurationField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="account",
            name="completion_batch",
            field=models.PositiveSmallIntegerField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="account",
            name="event_lag",
            field=models.DurationField(default=datetime.timedelta, editable=False),
        ),
        migrations.AddField(
            model_name="account",
            name="gate_action_type",
            field=models.TextField(blank=True, editable=False),
        ),
        migrations.AddField(
            model_name="account",
            name="gate_action_version",
            field=models.PositiveIntegerField(default=0, editable=False),
        ),
    ]
