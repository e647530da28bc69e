from typing import Any

from django.db import migrations, models
from django.utils import timezone


def record_causes(apps: Any, schema_editor: Any) -> None:
    open_alerts = apps.get_model("core", "Alert").objects.filter(cleared_at=None)
    events = apps.get_model("sentinel", "IncidentEvent").objects
    events.filter(title__startswith="More than ").update(is_breach=True)

    failed = apps.get_model("sentinel", "TurnOff").objects.filter(state="failed")
    still_on = failed.filter(workflow__in=open_alerts.filter(kind="sentinel.still_on").values("subject"))
    latest = still_on.order_by("workflow_id", "-pk").distinct("workflow_id")
    failed.exclude(pk__in=latest.values("pk")).update(state="superseded")

    unknown = open_alerts.filter(kind="sentinel.unknown")
    named = apps.get_model("sentinel", "WatchedWorkflow").objects.exclude(unknown_since=None)
    for alert in unknown.order_by("pk"):
        workflow = named.filter(unknown_alert=f"{alert.kind}:{alert.subject}").first()
        if workflow and not unknown.filter(subject=str(workflow.unknown_since)).exists():
            alert.subject = str(workflow.unknown_since)
        else:
            alert.cleared_at = timezone.now()
        alert.save()


class Migration(migrations.Migration):
    dependencies = [("core", "0002_alert_kinds_and_waits"), ("sentinel", "0003_running_and_past_counts")]

    operations = [
        migrations.AddField("incidentevent", "is_breach", models.BooleanField(default=False)),
        migrations.AlterField(
            "turnoff",
            "state",
            models.TextField(
                choices=[
                    ("pending", "Being turned off"),
                    ("done", "Turned off"),
                    ("altered", "Turned off, but other settings changed"),
                    ("failed", "Could not be turned off"),
                    ("superseded", "Failed, then turned off by hand or asked for again"),
                ],
                default="pending",
            ),
        ),
        migrations.RemoveField("turnoff", "due_at"),
        migrations.RemoveField("turnoff", "lease_token"),
        migrations.RunPython(record_causes, migrations.RunPython.noop),
        migrations.RemoveField("watchedworkflow", "unknown_alert"),
    ]
