"""Hands stored events to the features. One that fails is tried again later, alone."""

import logging
import time
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from console import erasure, people
from console.models import WebhookEvent
from core.alerts.kinds import clear_alert, raise_alert
from core.db.group_commit import DATABASE_OUTAGE
from core.db.locks import lock
from core.work import leases
from core.work.backoff import backoff
from core.work.wake import wake
from enrichment.services.intake import contacts_created
from portal import contacts
from portal.contacts import Person
from sentinel.early_warning import PropertyChange, note_changes

logger = logging.getLogger(__name__)

Kind = WebhookEvent.Kind
Events = Sequence[WebhookEvent]
LEASE = timedelta(seconds=60)
SLICE_SECONDS = 15
FAILURES_BEFORE_ALERT = 5
STUCK_ALERT = "console:events"


def _merge(events: Events, now: datetime) -> None:
    lock(people.LOCK)  # Before asking who is erased, or an erasure under way would be missed.
    for event in events:
        new_id, *old_ids = event.contact_ids
        if contacts.erased(event.contact_ids):  # Events come in any order, and this is the same person.
            person = Person(frozenset(event.contact_ids))
            erasure.erase(person=person, reason="Merged in HubSpot with someone who was erased", now=now)
        else:
            people.merge(old_ids=old_ids, new_id=new_id, now=now)


def _erase(events: Events, now: datetime) -> None:
    for event in events:
        person = Person(frozenset(event.contact_ids))
        erasure.erase(person=person, reason="Permanently deleted in HubSpot", now=now)


def _enrich(events: Events, now: datetime) -> None:
    ids = [contact_id for event in events for contact_id in event.contact_ids]
    gone = contacts.erased(ids)
    contacts_created(contact_ids=[contact_id for contact_id in ids if contact_id not in gone], now=now)


def _warn(events: Events, now: datetime) -> None:
    changes = [PropertyChange(event.property_name, event.source, event.occurred_at) for event in events]
    note_changes(changes=changes, now=now)


# Each kind's handler, and how many events share a transaction. Merges and erasures hold the gates' locks.
_HANDLERS: dict[str, tuple[Callable[[Events, datetime], None], int]] = {
    Kind.PROPERTY_CHANGE: (_warn, 1000),
    Kind.MERGE: (_merge, 1),
    Kind.PRIVACY_DELETION: (_erase, 1),
    Kind.CREATION: (_enrich, 500),
}


def dispatch_due() -> int:
    """The kinds take turns, so that a backlog of one delays no other. Returns how many were handled."""
    handled, stop_at = 0, time.monotonic() + SLICE_SECONDS
    if not _due_kinds():
        return handled
    with leases.holding("events", lasts=LEASE, slots=2) as lease:
        while lease and time.monotonic() < stop_at and (kinds := _due_kinds()):
            for kind in kinds:
                waiting, limit = WebhookEvent.objects.filter(kind=kind), _HANDLERS[kind][1]
                if events := leases.claim(waiting, now=timezone.now(), lasts=LEASE, limit=limit):
                    handled += _handle(events)
    if time.monotonic() >= stop_at:
        wake("console.dispatch_events")
    return handled


def _due_kinds() -> list[str]:
    due = WebhookEvent.objects.filter(due_at__lte=timezone.now()).values_list("kind", flat=True)
    first, *others = (due.filter(kind=kind).order_by("due_at")[:1] for kind in _HANDLERS)
    return list(first.union(*others, all=True))


def _handle(events: Events) -> int:
    now = timezone.now()
    try:
        with transaction.atomic():
            _HANDLERS[events[0].kind][0](events, now)
            leases.still_held(WebhookEvent, events).update(contact_ids=[], due_at=None, lease_token=None)
    except Exception as error:
        if len(events) > 1 and not isinstance(error, DATABASE_OUTAGE):
            middle = len(events) // 2
            return _handle(events[:middle]) + _handle(events[middle:])
        logger.exception("A webhook event failed and will be tried again.", extra={"event_id": events[0].pk})
        _postpone(events, now=now)
        return 0
    if any(event.failures >= FAILURES_BEFORE_ALERT for event in events):
        clear_alert(cause=STUCK_ALERT)
    return len(events)


def _postpone(events: Events, *, now: datetime) -> None:
    """Never for good: a privacy deletion must not be dropped."""
    failures = events[0].failures + 1
    leases.still_held(WebhookEvent, events).update(
        failures=failures, due_at=now + backoff(failures, longest=3600), lease_token=None
    )
    if failures >= FAILURES_BEFORE_ALERT:
        raise_alert(
            cause=STUCK_ALERT,
            title=f"A contact's {events[0].get_kind_display().lower()} in HubSpot could not be handled",
            detail=f"It is tried again at least hourly, and holds up no other event. "
            f"The worker's log has the cause, under event_id {events[0].pk}.",
        )
