from datetime import datetime, timedelta

from django.urls import reverse

from core.alerts.kinds import Message, condition
from portal.email_events.reading import cursors

STALE_AFTER = timedelta(hours=1)


@condition("suppression.sync")
def sync_failing(now: datetime) -> dict[str, Message]:
    for cursor in cursors():
        if cursor.error and now - (cursor.synced_until or cursor.window_end or now) > STALE_AFTER:
            title = "The suppression list has not been updated from HubSpot for over an hour"
            detail = f"{cursor.error} Gates do not know of newer unsubscribes, bounces or sends."
            return {"": Message(title, detail, reverse("admin:suppression_suppressionentry_changelist"))}
    return {}
