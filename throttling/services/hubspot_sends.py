"""Mail that HubSpot reports as sent, which counts towards the frequency cap."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Exists, OuterRef

from core.db import bulk
from core.db.locks import Lock, lock
from core.text.emails import normalize_email
from portal import contacts
from portal.email_events.items import EmailEvent
from portal.email_events.reading import EventReader
from throttling.models import Arrival, HubSpotSend
from throttling.rules.matching import MATCH_WITHIN, Grant, match_sends


class SentEmail(NamedTuple):
    event_id: str
    email: str
    at: datetime


@transaction.atomic
def record_hubspot_sends(*, sends: Iterable[SentEmail]) -> int:
    """Store SENT events, in any order and with any repeats. Returns how many were new."""
    sends = [send._replace(email=normalize_email(send.email)) for send in sends]
    lock(Lock.HUBSPOT_SENDS)
    erased = contacts.erased(send.email for send in sends)
    rows = [send._asdict() for send in sends if send.email not in erased]
    new = bulk.insert(HubSpotSend, rows, ignore_conflicts=True, returning=["email", "at"])
    if new:
        emails, times = zip(*new, strict=True)
        _match(set(emails), since=min(times) - MATCH_WITHIN, until=max(times) + MATCH_WITHIN)
    return len(new)


def _record_sent(events: Sequence[EmailEvent]) -> None:
    record_hubspot_sends(sends=[SentEmail(event.id, event.recipient, event.at) for event in events])


def _forget_dropped(events: Sequence[EmailEvent]) -> None:
    lock(Lock.HUBSPOT_SENDS)
    HubSpotSend.objects.filter(pk__in=[event.sent_by.id for event in events if event.sent_by]).delete()


def _note_bounces(events: Sequence[EmailEvent]) -> None:
    lock(Lock.HUBSPOT_SENDS)
    rows = [{"event_id": event.sent_by.id, "bounced_at": event.at} for event in events if event.sent_by]
    bulk.update(HubSpotSend, rows, match=["event_id"])


# Sends are many, and matter only for as long as a frequency cap looks back.
_OVERLAP, _HISTORY = timedelta(minutes=15), timedelta(days=31)
_SENT = EventReader("throttling", "SENT", _record_sent, overlap=_OVERLAP, history=_HISTORY)
READERS = [
    _SENT,
    EventReader("throttling", "DROPPED", _forget_dropped, overlap=_OVERLAP, history=_HISTORY, after=_SENT),
    # Further back, for the sends that were stored before this reader began.
    EventReader("throttling", "BOUNCE", _note_bounces, overlap=_OVERLAP, history=12 * _HISTORY, after=_SENT),
]


def _match(emails: set[str], *, since: datetime, until: datetime) -> None:
    """Pair these addresses' events with grants afresh, so that the order they came in does not matter."""
    nearby = HubSpotSend.objects.filter(email__in=emails, at__range=(since, until))
    taken = HubSpotSend.objects.filter(arrival=OuterRef("pk")).exclude(at__range=(since, until))
    free = Arrival.objects.filter(~Exists(taken), email__in=emails, sent_at__gte=since - MATCH_WITHIN)
    grants, events = defaultdict(list), defaultdict(list)
    for email, pk, first_at, last_at in free.values_list("email", "pk", "first_sent_at", "sent_at"):
        assert first_at and last_at
        grants[email].append(Grant(pk, first_at, last_at))
    for event in nearby.filter(email__in=grants).order_by("at", "pk"):
        events[event.email].append(event)
    changes = [
        {"event_id": event.pk, "arrival_id": arrival_id}
        for email, theirs in events.items()
        for event, arrival_id in zip(theirs, match_sends([e.at for e in theirs], grants[email]), strict=True)
        if event.arrival_id != arrival_id
    ]
    bulk.update(HubSpotSend, changes, match=["event_id"])
