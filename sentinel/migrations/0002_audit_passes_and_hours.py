from typing import Any

from django.db import migrations, models


def audit_again(apps: Any, schema_editor: Any) -> None:
    """Findings are numbered worst first, and three new ones come in after the first."""
    apps.get_model("sentinel", "Finding").objects.filter(risk__gt=1).update(risk=models.F("risk") + 3)
    apps.get_model("sentinel", "WatchedWorkflow").objects.update(revision="")


class Migration(migrations.Migration):
    dependencies = [("sentinel", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="finding",
            name="particulars",
            field=models.TextField(blank=True),
        ),
        migrations.AlterField(
            model_name="finding",
            name="risk",
            field=models.PositiveSmallIntegerField(
                choices=[
                    (1, "An email can be sent without a gate's permission"),
                    (2, "An email follows another with no gate between them, so it is not counted"),
                    (3, "The workflow's own hours can send a whole night's emails at once"),
                    (4, "The workflow's blocked dates can send a whole day's emails at once"),
                    (5, "Re-enrollment is on and the workflow sends email"),
                    (6, "A long delay lies between the gate and the email"),
                    (7, "Custom code calls another service and re-enrollment is on"),
                ]
            ),
        ),
        migrations.RunPython(audit_again),
    ]
