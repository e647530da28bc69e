import django.contrib.postgres.fields
from django.db import migrations, models

# An action that has not ended takes its contacts as they stand. One that has is counted for the last time.
FILL = """
UPDATE throttling_triage SET were_quarantined = ARRAY(
    SELECT coalesce(state = 'quarantined', false)
    FROM unnest(arrival_ids) WITH ORDINALITY AS previewed (id, place) LEFT JOIN throttling_arrival USING (id)
    ORDER BY place
) WHERE finished_at IS NULL;
UPDATE throttling_triage AS action SET final_counts = (
    SELECT jsonb_build_object(
        'sent', count(*) FILTER (WHERE state = 'allowed'),
        'refused', count(*) FILTER (WHERE state = 'refused'),
        'left', action.total - count(*)
    )
    FROM throttling_arrival WHERE triage_id = action.id AND state IN ('allowed', 'refused')
) WHERE finished_at IS NOT NULL;
"""


class Migration(migrations.Migration):
    dependencies = [("throttling", "0005_count_watched_sends")]

    operations = [
        migrations.RemoveField(model_name="triage", name="changed"),
        migrations.AddField(model_name="triage", name="final_counts", field=models.JSONField(default=dict)),
        migrations.AddField(
            model_name="triage",
            name="were_quarantined",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BooleanField(), default=list, size=None
            ),
        ),
        migrations.RunSQL(FILL, migrations.RunSQL.noop),
    ]
