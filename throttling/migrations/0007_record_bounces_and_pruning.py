from django.db import migrations, models

# 0.1.0 kept no note of pruning. If any arrival that was ever stored is gone, it pruned up to its retention.
FILL = """
INSERT INTO throttling_pruning (id, before)
SELECT 1, now() - coalesce((SELECT retention FROM portal_account), interval '90 days')
WHERE pg_sequence_last_value(pg_get_serial_sequence('throttling_arrival', 'id')::regclass)
    > (SELECT count(*) FROM throttling_arrival)
"""


class Migration(migrations.Migration):
    dependencies = [
        ("portal", "0001_initial"),
        ("throttling", "0006_store_triage_figures"),
    ]

    operations = [
        migrations.CreateModel(
            name="Pruning",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("before", models.DateTimeField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="hubspotsend",
            name="bounced_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.RunSQL(FILL, migrations.RunSQL.noop),
    ]
