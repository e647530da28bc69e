from django.db import migrations, models

# One whose result is ready has lost its deadline, so it is given the longest that any has.
FILL = """
UPDATE portal_execution
SET deadline = CASE WHEN state = 'waiting' THEN due_at ELSE received_at + interval '7 days' END
WHERE due_at IS NOT NULL
"""


class Migration(migrations.Migration):
    dependencies = [
        ("portal", "0007_upserts_by_email"),
    ]

    operations = [
        migrations.AddField(
            model_name="execution",
            name="deadline",
            field=models.DateTimeField(null=True),
        ),
        migrations.AlterField(
            model_name="execution",
            name="state",
            field=models.TextField(
                choices=[
                    ("answered", "Answered"),
                    ("waiting", "Waiting"),
                    ("ready", "Ready"),
                    ("completed", "Completed"),
                    ("refused", "Refused"),
                    ("expired", "Expired"),
                ]
            ),
        ),
        migrations.RunSQL(FILL, migrations.RunSQL.noop),
    ]
