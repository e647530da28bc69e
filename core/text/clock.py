"""Times as the console writes them, in the zone that is active: on a page, the account's."""

from datetime import datetime, timedelta

from django.utils import timezone
from django.utils.formats import date_format


def in_full(at: datetime) -> str:
    return date_format(timezone.localtime(at), "DATETIME_FORMAT")


def briefly(at: datetime, *, now: datetime) -> str:
    """The weekday and time within a few days of now, and otherwise the date too."""
    is_near = abs(at - now) < timedelta(days=6)
    return date_format(timezone.localtime(at), "l H:i" if is_near else "j M Y H:i")
