from typing import Any

from django.db import migrations, models


def mark_unknown_gates(apps: Any, schema_editor: Any) -> None:
    alerts = apps.get_model("core", "Alert").objects.filter(kind="throttling.unknown_gate", cleared_at=None)
    gate_ids = list(alerts.values_list("subject", flat=True))
    apps.get_model("throttling", "Gate").objects.filter(pk__in=gate_ids, paused=True).update(is_unknown=True)


def drop_spent_leases(apps: Any, schema_editor: Any) -> None:
    """0.1.0 could leave a dead worker's token on a refusal that it gave up on."""
    finished = apps.get_model("throttling", "Arrival").objects.filter(due_at=None)
    finished.exclude(lease_token=None).update(lease_token=None)


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0002_alert_kinds_and_waits"),
        ("sentinel", "0003_running_and_past_counts"),
        ("throttling", "0003_plain_names"),
    ]

    operations = [
        migrations.AddField(
            model_name="gate",
            name="is_unknown",
            field=models.BooleanField(default=False, editable=False),
        ),
        migrations.RunPython(mark_unknown_gates),
        migrations.RunPython(drop_spent_leases),
        migrations.AddConstraint(
            model_name="arrival",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("due_at", None), ("lease_token", None), ("state__in", ["allowed", "refused"])),
                    models.Q(
                        ("deadline__isnull", False),
                        ("due_at__isnull", False),
                        models.Q(
                            models.Q(
                                ("lease_token", None),
                                ("state__in", ("queued", "quarantined", "resting", "parked")),
                            ),
                            models.Q(("lease_token__isnull", False), ("state", "releasing")),
                            ("state", "refused"),
                            _connector="OR",
                        ),
                    ),
                    _connector="OR",
                ),
                name="arrival_state_fits",
            ),
        ),
    ]
