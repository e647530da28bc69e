"""Follows one type of event: its history first, then windows that overlap what was read before.

A feature declares an `EventReader` for each type, and lists them as the `subjects` of a work whose step
calls `read`.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from core.work.progress import DONE, MORE, Progress
from core.work.runner import Slice
from portal.client import LONGEST_CALL, Api, HubSpot, HubSpotError, Lane, Unavailable
from portal.email_events.items import EPOCH, EmailEvent, TimelineItem, parse_items, to_milliseconds
from portal.models import Account, EmailEventCursor

logger = logging.getLogger(__name__)

TIMELINE = "timeline"  # In place of an event type: the subscription timeline.
LEASE = LONGEST_CALL + timedelta(seconds=30)
PAGE_SIZE = 1_000
# HubSpot does not say how late an event can appear. The first window of each period reaches this far back.
_LONG_OVERLAPS = {timedelta(days=1): timedelta(days=3), timedelta(hours=1): timedelta(hours=3)}

READERS: dict[str, "EventReader"] = {}


@dataclass(frozen=True)
class EventReader:
    """Each feature has its own place in each type. `record` is given one page at a time, in the transaction
    that moves the place on, and must not mind repeats or their order."""

    feature: str
    event_type: str
    record: Callable[[Sequence[Any]], object]
    _: KW_ONLY
    overlap: timedelta = timedelta(hours=1)
    history: timedelta | None = None  # None: all of it.
    after: "EventReader | None" = None  # For events that correct another reader's: never read ahead of it.

    def __post_init__(self) -> None:
        READERS[str(self)] = self

    def __str__(self) -> str:
        return f"{self.feature}.{self.event_type}"

    def cursor(self) -> EmailEventCursor:
        return EmailEventCursor.objects.filter(name=str(self)).first() or EmailEventCursor(name=str(self))

    def read(self, time_slice: Slice) -> Progress:
        cursor = self.cursor()
        if cursor.window_end is None:
            if not (end := self._window_end()):
                return DONE
            cursor.window_start = self._window_start(synced_until=cursor.synced_until, end=end)
            cursor.window_end = cursor.read_back_to = end
        try:
            self._read_window(cursor, time_slice)
        except HubSpotError as error:
            logger.warning("Could not read HubSpot's %s events. %s", self.event_type, error)
            cursor.error = str(error)
            with transaction.atomic():
                time_slice.renew()
                cursor.save()
            if isinstance(error, Unavailable):
                raise
            return DONE
        return MORE if cursor.window_end else DONE

    def _window_end(self) -> datetime | None:
        if self.after is None:
            return timezone.now()
        ahead = self.after.cursor()
        return None if ahead.window_end else ahead.synced_until

    def _window_start(self, *, synced_until: datetime | None, end: datetime) -> datetime:
        if synced_until is None:
            return end - self.history if self.history else EPOCH
        overlaps = (
            overlap
            for period, overlap in _LONG_OVERLAPS.items()
            if (synced_until - EPOCH) // period != (end - EPOCH) // period
        )
        return min(synced_until, end) - max(*overlaps, self.overlap, 2 * Account.load().event_lag)

    def _read_window(self, cursor: EmailEventCursor, time_slice: Slice) -> None:
        """HubSpot lists newest first and its offsets expire, so the oldest time read marks our place."""
        assert cursor.window_start and cursor.read_back_to
        hubspot = HubSpot(Lane.COMPLETIONS)  # Bulk work stops for the day; unsubscribes must not.
        resumed_at, offset = cursor.read_back_to, None
        start, end = to_milliseconds(cursor.window_start), to_milliseconds(resumed_at)
        while True:
            items, next_offset = self._page(hubspot, offset=offset, startTimestamp=start, endTimestamp=end)
            if next_offset is not None and next_offset == offset:
                raise HubSpotError("HubSpot sent the same page twice.")
            place = min([resumed_at, *(item.at for item in items)])
            # HubSpot does not document that the timeline keeps to the window.
            offset = next_offset if to_milliseconds(place) >= start else None
            cursor.read_back_to, cursor.error = place, ""
            if offset is None:
                cursor.synced_until = cursor.window_end
                cursor.window_start = cursor.window_end = cursor.read_back_to = None
            with transaction.atomic():
                time_slice.renew()
                if items:
                    self.record(items)
                cursor.save()
            # A bulk change gives many pages one timestamp. Stopping among them would start them again.
            if offset is None or (not time_slice.seconds_left and to_milliseconds(place) < end):
                return

    def _page(self, hubspot: HubSpot, **query: Any) -> tuple[Sequence[EmailEvent | TimelineItem], str | None]:
        """A page's items, and the offset of the next page if there is one."""
        if self.event_type == TIMELINE:
            page = hubspot.get(Api.EMAIL.path("subscriptions", "timeline"), limit=PAGE_SIZE, **query)
            return parse_items(_listed(page, "timeline"), TimelineItem), _next_offset(page)
        page = hubspot.get(Api.EMAIL.path("events"), eventType=self.event_type, limit=PAGE_SIZE, **query)
        return parse_items(_listed(page, "events"), EmailEvent), _next_offset(page)


def cursors() -> list[EmailEventCursor]:
    """One for every reader, also for one that has not begun."""
    stored = EmailEventCursor.objects.in_bulk(list(READERS))
    return [stored.get(name) or EmailEventCursor(name=name) for name in READERS]


def _listed(page: Any, key: str) -> list[object]:
    if not isinstance(page, dict) or not isinstance(page.get(key), list):
        raise HubSpotError(f"HubSpot's answer has no list of {key}.")
    return page[key]


def _next_offset(page: dict[str, Any]) -> str | None:
    return str(page.get("offset")) if page.get("hasMore") else None
