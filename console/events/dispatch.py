"""Hands stored events to the features. One that fails is tried again later, alone."""

import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from console import erasure, merges
from console.models import WebhookEvent
from core.db.group_commit import DATABASE_OUTAGE
from core.work import leases
from core.work.backoff import backoff
from core.work.batches import Halving
from enrichment.services.intake import contacts_created
from portal import contacts
from sentinel.services.early_warning import PropertyChange, note_changes

logger = logging.getLogger(__name__)

Kind = WebhookEvent.Kind
Events = Sequence[WebhookEvent]
LEASE = timedelta(seconds=60)


def _merge(events: Events, now: datetime) -> None:
    for event in events:
        new_id, *old_ids = event.contact_ids
        merges.merge(old_ids=old_ids, new_id=new_id, now=now)


def _erase(events: Events, now: datetime) -> None:
    for event in events:
        erasure.erase_record(contact_ids=event.contact_ids, reason="Permanently deleted in HubSpot", now=now)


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


def due_kinds() -> list[str]:
    due = WebhookEvent.objects.filter(due_at__lte=timezone.now()).values_list("kind", flat=True)
    first, *others = (due.filter(kind=kind).order_by("due_at")[:1] for kind in _HANDLERS)
    return list(first.union(*others, all=True))


def dispatch(*, kind: str) -> bool:
    """Handle one batch. Returns whether there was one."""
    handle, limit = _HANDLERS[kind]
    events = leases.claim(
        WebhookEvent.objects.filter(kind=kind), now=timezone.now(), lasts=LEASE, limit=limit
    )
    for batch in (waiting := Halving(events)):
        ours, now = leases.still_held(WebhookEvent, batch), timezone.now()
        try:
            # A merge or an erasure may ask HubSpot first. It commits by itself, and is harmless to repeat.
            with nullcontext() if limit == 1 else transaction.atomic():
                handle(batch, now)
                ours.update(contact_ids=[], due_at=None, lease_token=None)
        except Exception as error:
            if isinstance(error, DATABASE_OUTAGE) or not waiting.halve(batch):
                logger.exception("A webhook event will be tried again.", extra={"event_id": batch[0].pk})
                failures = batch[0].failures + 1  # Never for good: a privacy deletion must not be dropped.
                ours.update(failures=failures, due_at=now + backoff(failures, longest=3600), lease_token=None)
    return bool(events)
