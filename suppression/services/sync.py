"""The email events that the suppression list follows."""

from collections.abc import Sequence
from datetime import timedelta

from portal.email_events.items import EmailEvent, TimelineItem
from portal.email_events.reading import TIMELINE, EventReader
from suppression.rules import events
from suppression.services import edits
from throttling import frequency


def _record(items: Sequence[EmailEvent | TimelineItem]) -> None:
    edits.record_changes(changes=[change for item in items for change in events.changes_in(item)])


def _record_sends(events: Sequence[EmailEvent]) -> None:
    frequency.record_hubspot_sends(
        sends=[frequency.SentEmail(event.id, event.recipient, event.at) for event in events]
    )


def _forget_sends(events: Sequence[EmailEvent]) -> None:
    frequency.forget_hubspot_sends(event_ids=[event.sent_by.id for event in events if event.sent_by])


_OVERLAP, _HISTORY = timedelta(minutes=15), timedelta(days=31)
_SENT = EventReader("throttling", "SENT", _record_sends, overlap=_OVERLAP, history=_HISTORY)
READERS = [
    *(
        EventReader("suppression", each, _record)
        for each in (TIMELINE, "STATUSCHANGE", "SPAMREPORT", "BOUNCE")
    ),
    _SENT,
    EventReader("throttling", "DROPPED", _forget_sends, overlap=_OVERLAP, history=_HISTORY, after=_SENT),
]
