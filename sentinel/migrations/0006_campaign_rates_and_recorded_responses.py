from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models

from core.configuration.fields import RateField
from core.text.rates import Rate


def give_campaigns_their_window(apps: Any, schema_editor: Any) -> None:
    for campaign in apps.get_model("sentinel", "Campaign").objects.select_related("workflow"):
        campaign.threshold = Rate(campaign.limit, campaign.workflow.threshold.window)
        campaign.save(update_fields=["threshold"])


def audit_again(apps: Any, schema_editor: Any) -> None:
    """To learn each workflow's gates."""
    apps.get_model("sentinel", "WatchedWorkflow").objects.update(revision="")


class Migration(migrations.Migration):
    dependencies = [("sentinel", "0005_withdrawn_apis")]

    operations = [
        migrations.AddField(
            "campaign", "threshold", RateField("raised threshold", default="1/1m"), preserve_default=False
        ),
        migrations.AddField(
            "watchedworkflow", "gate_keys", ArrayField(models.TextField(), default=list, editable=False)
        ),
        migrations.AddField("incident", "gate_key", models.TextField(blank=True, editable=False)),
        migrations.AddField("incident", "polled", models.BigIntegerField(default=0, editable=False)),
        migrations.AddField("incident", "seen_off_at", models.DateTimeField(editable=False, null=True)),
        migrations.AddField("incidentevent", "holding", models.TextField(blank=True)),
        migrations.AddField("incidentevent", "skips_gate", models.BooleanField(null=True)),
        migrations.AddField(
            "incidentevent",
            "on_breach",
            models.TextField(
                blank=True,
                choices=[
                    ("alert", "Alert only"),
                    ("hold", "Alert and hold contacts at the gate"),
                    ("turn_off", "Alert, hold, and turn the workflow off in HubSpot"),
                ],
            ),
        ),
        migrations.RunPython(give_campaigns_their_window),
        migrations.RemoveField("campaign", "limit"),
        migrations.RunPython(audit_again),
    ]
