"""Renames these tables for the apps that own them, whose own migrations then only describe them."""

from typing import Any

from django.db import migrations
from django.db.models import Value
from django.db.models.functions import Replace

# Those with a foreign key come before what they point to.
NEW_APPS = {
    "feedcursor": "portal",
    "erasedcontact": "suppression",
    "mergedaddress": "suppression",
    "mirroredaddress": "suppression",
    "mirrormember": "suppression",
    "mirrorlist": "suppression",
    "resubscription": "suppression",
    "stagedaddresses": "suppression",
    "suppressionentry": "suppression",
    "uploadedchunk": "suppression",
    "suppressionimport": "suppression",
    "suppressionpolicy": "suppression",
    "unreadmerge": "suppression",
}


def move_content_types(apps: Any, schema_editor: Any) -> None:
    """Permissions and the audit log's entries follow their content type."""
    content_types = apps.get_model("contenttypes", "ContentType").objects
    for model, app in NEW_APPS.items():
        content_types.filter(app_label="throttling", model=model).update(app_label=app)


def move_alert_links(apps: Any, schema_editor: Any) -> None:
    old, new = "/admin/throttling/suppression", "/admin/suppression/suppression"
    alerts = apps.get_model("core", "Alert").objects.filter(link__startswith=old)
    alerts.update(link=Replace("link", Value(old), Value(new)))


class Migration(migrations.Migration):
    dependencies = [
        ("contenttypes", "0002_remove_content_type_name"),
        ("core", "0002_alert_kinds_and_waits"),
        ("throttling", "0001_initial"),
    ]

    operations = [
        migrations.SeparateDatabaseAndState(
            database_operations=[
                migrations.AlterModelTable(model, f"{app}_{model}") for model, app in NEW_APPS.items()
            ],
            state_operations=[migrations.DeleteModel(model) for model in NEW_APPS],
        ),
        migrations.RunPython(move_content_types),
        migrations.RunPython(move_alert_links),
    ]
