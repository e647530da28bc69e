"""How many there were in a window, read without a lock."""

from datetime import datetime, timedelta

from sentinel.models import Meter
from sentinel.rules.polling import Rise, enrolled_within


def counted_since(meter: Meter, *, since: datetime) -> int:
    earlier = meter.ticks.filter(at__lte=since).order_by("-at", "-total").values_list("total", flat=True)
    return meter.total - (earlier.first() or 0)


def polled_in_window(meter: Meter, *, window: timedelta, now: datetime, since: datetime | None = None) -> int:
    """The estimate for the window that ends now, from the rises that began at or after `since`."""
    rises = meter.rises.filter(ended_at__gt=now - window)
    if since:
        rises = rises.filter(started_at__gte=since)
    rows = rises.values_list("started_at", "ended_at", "enrolled")
    return enrolled_within(map(Rise._make, rows), window=window, now=now)
