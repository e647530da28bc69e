from typing import Any

from django.db import migrations
from django.db.models import Case, TextField, Value, When
from django.db.models.functions import Concat


def name_readers(apps: Any, schema_editor: Any) -> None:
    feature = Case(
        When(name__in=["SENT", "DROPPED"], then=Value("throttling.")), default=Value("suppression.")
    )
    cursors = apps.get_model("portal", "EmailEventCursor").objects
    cursors.update(name=Concat(feature, "name", output_field=TextField()))


class Migration(migrations.Migration):
    dependencies = [("portal", "0002_feedcursor")]

    operations = [
        migrations.RenameModel("FeedCursor", "EmailEventCursor"),
        migrations.RenameField("emaileventcursor", "feed", "name"),
        migrations.RemoveField("emaileventcursor", "rests_until"),
        migrations.RunPython(name_readers),
    ]
