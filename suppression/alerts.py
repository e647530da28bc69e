from datetime import datetime, timedelta

from django.urls import reverse

from core.alerts.kinds import Message, condition
from portal import versions
from portal.email_events.reading import cursors
from suppression.models.sync import MirrorList
from suppression.selectors import mirror

STALE_AFTER = timedelta(hours=1)
LIST_FORBIDDEN = "HubSpot forbids it, although the token has the scope."


@condition("suppression.sync")
def sync_failing(now: datetime) -> dict[str, Message]:
    if versions.is_withdrawn(versions.EMAIL_EVENTS):
        return {}  # That has an alert of its own.
    for cursor in cursors():
        if cursor.error and now - (cursor.synced_until or cursor.window_end or now) > STALE_AFTER:
            title = "The suppression list has not been updated from HubSpot for over an hour"
            detail = f"{cursor.error} Gates do not know of newer unsubscribes, bounces or sends."
            return {"": Message(title, detail, reverse("admin:suppression_suppressionentry_changelist"))}
    return {}


@condition("suppression.list_forbidden")
def list_forbidden(now: datetime) -> dict[str, Message]:
    forbidden = MirrorList.objects.filter(kind__in=mirror.mirrored_kinds(), error__startswith=LIST_FORBIDDEN)
    return {
        each.kind: Message(f"The HubSpot list “{each}” cannot be updated", each.error) for each in forbidden
    }


@condition("suppression.lookup")
def lookup_rejected(now: datetime) -> dict[str, Message]:
    if not (row := mirror.rejected(now=now).order_by("checked_at", "address").last()):
        return {}
    detail = f"HubSpot would not look up {row.address}, which is tried again daily. {row.rejection}"
    return {"": Message("Some contacts may be missing from Spillway's lists in HubSpot", detail)}
