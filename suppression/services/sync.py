"""Reads HubSpot's feeds: the whole history first, then windows that overlap what was read before."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.urls import reverse

from core.alerts.kinds import clear_alert, raise_alert
from core.work import leases
from core.work.wake import wake
from portal.client import LONGEST_CALL, Api, HubSpot, HubSpotError, Lane, Unavailable, is_connected
from portal.models import FeedCursor
from suppression.rules.feeds import EPOCH, Event, TimelineItem, parse_items, to_milliseconds
from suppression.services import edits, merges
from throttling import frequency

logger = logging.getLogger(__name__)

TASK = "suppression.sync"
STALE_ALERT = "suppression:sync"
STALE_AFTER = timedelta(hours=1)
LEASE = LONGEST_CALL + timedelta(seconds=30)
PAGE_SIZE = 1_000
SECONDS_PER_FEED = 4
# HubSpot does not say how late an event can appear. The first window of each period reaches this far back.
_SWEEPS = {timedelta(days=1): timedelta(days=3), timedelta(hours=1): timedelta(hours=3)}
# Sends are many, and matter only for as long as a frequency cap looks back.
_SENDS_OVERLAP = timedelta(minutes=15)
_SENDS_HISTORY = timedelta(days=31)


def _record_changes(items: Sequence[Event | TimelineItem]) -> None:
    edits.record_changes(changes=[change for item in items for change in item.changes()])


def _record_sends(events: Sequence[Event]) -> None:
    frequency.record_hubspot_sends(
        sends=[frequency.SentEmail(event.id, event.recipient, event.at) for event in events]
    )


def _forget_sends(events: Sequence[Event]) -> None:
    frequency.forget_hubspot_sends(event_ids=[event.sent_by.id for event in events if event.sent_by])


@dataclass(frozen=True)
class Feed:
    name: str
    record: Callable[[Sequence[Any]], None] = _record_changes
    overlap: timedelta = timedelta(hours=1)
    history: timedelta | None = None  # None: all of it.
    corrects: str = ""  # A feed whose open window must be read first.

    def window_start(self, *, synced_until: datetime | None, now: datetime) -> datetime:
        if synced_until is None:
            return now - self.history if self.history else EPOCH
        sweeps = (
            reach
            for period, reach in _SWEEPS.items()
            if (synced_until - EPOCH) // period != (now - EPOCH) // period
        )
        return min(synced_until, now) - max(sweeps, default=self.overlap)

    def read_page(self, hubspot: HubSpot, **query: Any) -> tuple[Sequence[Event | TimelineItem], str | None]:
        """A page's items, and the offset of the next page if there is one."""
        if self.name == "timeline":
            page = hubspot.get(Api.EMAIL.path("subscriptions", "timeline"), limit=PAGE_SIZE, **query)
            return parse_items(_listed(page, "timeline"), TimelineItem), _next_offset(page)
        page = hubspot.get(Api.EMAIL.path("events"), eventType=self.name, limit=PAGE_SIZE, **query)
        return parse_items(_listed(page, "events"), Event), _next_offset(page)


FEEDS = (
    Feed("timeline"),
    Feed("STATUSCHANGE"),
    Feed("SPAMREPORT"),
    Feed("BOUNCE"),
    Feed("SENT", _record_sends, _SENDS_OVERLAP, _SENDS_HISTORY),
    Feed("DROPPED", _forget_sends, _SENDS_OVERLAP, _SENDS_HISTORY, corrects="SENT"),
)


def sync(*, now: datetime) -> None:
    """Give each feed a turn, so that a long history or a failure in one holds up no other."""
    if not is_connected():
        return
    with leases.holding(TASK, lasts=LEASE) as lease:
        if lease is None:
            return
        hubspot = HubSpot(Lane.COMPLETIONS)  # Bulk work stops for the day; unsubscribes must not.
        cursors = [_take_turn(feed, hubspot, lease, now=now) for feed in FEEDS]
        _alert_if_stale(cursors, now=now)
        merges_remain = merges.read_addresses(hubspot)
    if merges_remain or any(cursor.window_end and not cursor.error for cursor in cursors):
        wake(TASK)


def _take_turn(feed: Feed, hubspot: HubSpot, lease: leases.Held, *, now: datetime) -> FeedCursor:
    cursor, _ = FeedCursor.objects.get_or_create(feed=feed.name)
    if cursor.rests_until and cursor.rests_until > now:
        return cursor
    if cursor.window_end is None:
        if feed.corrects and FeedCursor.objects.filter(feed=feed.corrects, window_end__isnull=False).exists():
            return cursor
        cursor.window_start = feed.window_start(synced_until=cursor.synced_until, now=now)
        cursor.window_end = cursor.read_back_to = now
    try:
        _read_window(feed, cursor, hubspot, lease)
    except HubSpotError as error:
        logger.warning("Could not read HubSpot's %s feed. %s", feed.name, error)
        cursor.error = str(error)
        cursor.rests_until = now + timedelta(seconds=error.wait) if isinstance(error, Unavailable) else None
        cursor.save()
    return cursor


def _read_window(feed: Feed, cursor: FeedCursor, hubspot: HubSpot, lease: leases.Held) -> None:
    """HubSpot lists newest first and its offsets expire, so the oldest time read marks our place."""
    assert cursor.window_start and cursor.read_back_to
    resumed_at, offset = cursor.read_back_to, None
    start, end = to_milliseconds(cursor.window_start), to_milliseconds(resumed_at)
    stop_at = time.monotonic() + SECONDS_PER_FEED
    while True:
        items, next_offset = feed.read_page(hubspot, offset=offset, startTimestamp=start, endTimestamp=end)
        if next_offset is not None and next_offset == offset:
            raise HubSpotError("HubSpot sent the same page twice.")
        place = min([resumed_at, *(item.at for item in items)])
        # HubSpot does not document that the timeline keeps to the window.
        offset = next_offset if to_milliseconds(place) >= start else None
        cursor.read_back_to, cursor.error, cursor.rests_until = place, "", None
        if offset is None:
            cursor.synced_until = cursor.window_end
            cursor.window_start = cursor.window_end = cursor.read_back_to = None
        with transaction.atomic():
            lease.renew()
            if items:
                feed.record(items)
            cursor.save()
        # A bulk change gives many pages one timestamp. Stopping among them would mean starting them again.
        if offset is None or (time.monotonic() > stop_at and to_milliseconds(place) < end):
            return


def _listed(page: Any, key: str) -> list[object]:
    if not isinstance(page, dict) or not isinstance(page.get(key), list):
        raise HubSpotError(f"HubSpot's answer has no list of {key}.")
    return page[key]


def _next_offset(page: dict[str, Any]) -> str | None:
    return str(page.get("offset")) if page.get("hasMore") else None


def _alert_if_stale(cursors: Sequence[FeedCursor], *, now: datetime) -> None:
    stale = [c for c in cursors if c.error and now - (c.synced_until or c.window_end or now) > STALE_AFTER]
    if not stale:
        clear_alert(cause=STALE_ALERT)
        return
    raise_alert(
        cause=STALE_ALERT,
        title="The suppression list has not been updated from HubSpot for over an hour",
        detail=f"{stale[0].error} Gates do not know of newer unsubscribes, bounces or sends.",
        link=reverse("admin:suppression_suppressionentry_changelist"),
    )
