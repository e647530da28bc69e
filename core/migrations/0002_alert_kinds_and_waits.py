import re
from typing import Any

from django.db import migrations, models

# What 0.1.0 called an alert's cause, and the "kind:subject" that it stands for. The rest had that form.
CAUSES = {
    r"console:events": "console.events",
    r"enrichment:(.*)": r"enrichment.refused:\1",
    r"hubspot:(scopes|signature|token)(.*)": r"portal.\1\2",
    r"import:(failed|refused|rejected):(.*)": r"paging.\1:\2",
    r"suppression:(lookup|sync)": r"suppression.\1",
    r"throttling\.backlog:expiry:(\d+)": r"throttling.expiry:\1",
    r"throttling\.backlog:quarantine:(.*)": r"throttling.quarantine:\1",
    r"vendor:(\d+):(budget|outage|pause)": r"enrichment.\2:\1",
    r"vendor:(\d+):unknown": r"enrichment.unanswered:\1",
    r"vendor:unknown:(.*)": r"enrichment.unknown_vendor:\1",
}


def split_causes(apps: Any, schema_editor: Any) -> None:
    alerts = list(apps.get_model("core", "Alert").objects.only("kind"))
    for alert in alerts:
        matches = ((re.fullmatch(old, alert.kind), new) for old, new in CAUSES.items())
        name = next((match.expand(new) for match, new in matches if match), alert.kind)
        alert.kind, _, alert.subject = name.partition(":")
    apps.get_model("core", "Alert").objects.bulk_update(alerts, ["kind", "subject"], batch_size=1000)


class Migration(migrations.Migration):
    dependencies = [("core", "0001_initial")]

    operations = [
        migrations.RemoveConstraint("alert", "one_open_alert"),
        migrations.RemoveField("alert", "lease_token"),
        migrations.RenameField("alert", "cause", "kind"),
        migrations.AddField("alert", "subject", models.TextField(blank=True)),
        migrations.AddField("alert", "level", models.TextField(default="warning")),
        migrations.RunPython(split_causes),
        migrations.AddConstraint(
            "alert",
            models.UniqueConstraint(
                fields=("kind", "subject"), condition=models.Q(cleared_at=None), name="one_open_alert"
            ),
        ),
        migrations.CreateModel(
            name="WorkWait",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("work", models.TextField()),
                ("subject", models.TextField(blank=True)),
                ("reason", models.TextField()),
                ("until", models.DateTimeField()),
                ("next_try_at", models.DateTimeField()),
                ("stale_at", models.DateTimeField()),
                ("crashes", models.PositiveIntegerField()),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("work", "subject"), name="one_wait_per_subject")
                ],
            },
        ),
    ]
