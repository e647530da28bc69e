"""Mail that HubSpot reports as sent, and who is over the frequency cap."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

from django.db import connection, transaction
from django.db.models import Exists, OuterRef

from core.db import bulk
from core.db.locks import Lock, lock
from core.text.emails import normalize_email
from portal import contacts
from throttling.models import Arrival, HubSpotSend, SendingPolicy
from throttling.rules.matching import MATCH_WITHIN, Grant, match_sends

# A person is known by id and by address, and each send is counted once under either.
_CAPPED = """
WITH outside AS (
    SELECT event_id, email FROM throttling_hubspotsend WHERE arrival_id IS NULL AND at > %(since)s
), sends AS (
    SELECT id::text, contact_id, email FROM throttling_arrival
    WHERE first_sent_at IS NOT NULL AND sent_at > %(since)s
    UNION ALL
    SELECT event_id, coalesce(
        (SELECT contact_id FROM suppression_mergedaddress WHERE address = outside.email LIMIT 1),
        (SELECT contact_id FROM throttling_arrival WHERE email = outside.email ORDER BY id DESC LIMIT 1)
    ), email FROM outside
)
SELECT max(contact_id), max(email) FROM sends WHERE contact_id <> '' OR email <> ''
GROUP BY coalesce(contact_id, email) HAVING count(*) >= %(most)s
"""


class SentEmail(NamedTuple):
    event_id: str
    email: str
    at: datetime


class Capped(NamedTuple):
    contact_ids: set[str]
    emails: set[str]  # Of those who never reached a gate, so that their id is not known.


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


@transaction.atomic
def forget_hubspot_sends(*, event_ids: Collection[str]) -> None:
    """For SENT events whose mail HubSpot then dropped."""
    lock(Lock.HUBSPOT_SENDS)
    HubSpotSend.objects.filter(pk__in=event_ids).delete()


def capped_people(*, now: datetime) -> Capped:
    """Everyone whom the frequency cap would refuse now."""
    people = []
    if cap := SendingPolicy.load().frequency_cap:
        with connection.cursor() as cursor:
            cursor.execute(_CAPPED, {"since": now - cap.window, "most": cap.count})
            people = cursor.fetchall()
    return Capped(
        contact_ids={contact_id for contact_id, _ in people if contact_id},
        emails={email for contact_id, email in people if not contact_id},
    )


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
