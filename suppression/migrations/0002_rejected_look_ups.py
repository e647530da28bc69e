import re
from typing import Any

from django.db import migrations, models


def note_rejection(apps: Any, schema_editor: Any) -> None:
    """0.1.0 kept a rejection only in its alert, which would otherwise end before its trouble."""
    for alert in apps.get_model("core", "Alert").objects.filter(kind="suppression.lookup", cleared_at=None):
        if said := re.fullmatch(r".* look up (\S+), which is tried again daily\. (.*)", alert.detail, re.S):
            addresses = apps.get_model("suppression", "MirroredAddress").objects
            addresses.filter(address=said[1], contact_id="").update(rejection=said[2])


class Migration(migrations.Migration):
    dependencies = [("core", "0002_alert_kinds_and_waits"), ("suppression", "0001_initial")]

    operations = [
        migrations.AddField("mirroredaddress", "rejection", models.TextField(blank=True, db_default="")),
        migrations.AddIndex(
            "mirroredaddress",
            models.Index(fields=["checked_at"], condition=~models.Q(rejection=""), name="mirrored_rejected"),
        ),
        migrations.RunPython(note_rejection),
    ]
