"""Removes a person from every table, leaving only the keyed hashes that keep them suppressed."""

from datetime import datetime
from typing import Any

from auditlog.models import LogEntry
from django.db import transaction
from django.db.models import QuerySet

from console import people
from console.models import WebhookEvent
from core import audit
from core.db.locks import Lock, lock
from core.models import Alert
from enrichment.models import Vendor
from portal import contacts
from portal.contacts import Person
from portal.mentions import Mentions
from portal.models import ErasedPerson
from sentinel.models import Campaign, IncidentEvent
from suppression.models import SuppressionEntry, SuppressionImport
from throttling.models import Triage

# Text that can mention anyone, because people type it or it quotes another system.
FREE_TEXT: list[tuple[QuerySet[Any], list[str]]] = [
    (LogEntry.objects.all(), ["object_repr", "changes", "additional_data"]),
    (Alert.objects.all(), ["title", "detail", "link"]),
    (Campaign.objects.all(), ["name"]),
    (IncidentEvent.objects.all(), ["detail"]),
    (SuppressionEntry.objects.filter(list_import=None), ["note"]),  # A file's millions have no notes.
    (SuppressionImport.objects.all(), ["name"]),
    (Triage.objects.all(), ["reason", "scope"]),
    (Vendor.objects.all(), ["pause_detail"]),
]


@transaction.atomic
def erase(*, person: Person, reason: str = "", now: datetime) -> None:
    """All or nothing, and harmless to repeat."""
    lock(Lock.PEOPLE)
    person = people.identify(person=person)
    pending = WebhookEvent.objects.filter(due_at__isnull=False)
    while merged := _merged_by(pending, person) - person.contact_ids:
        person = people.identify(person=person.also(contact_ids=merged))

    audit.record(ErasedPerson, "Erased a person", reason=reason)
    for rows, fields in FREE_TEXT:
        Mentions(person).blank_in(rows, fields)
    theirs = pending.filter(contact_ids__overlap=list(person.contact_ids))
    theirs.update(contact_ids=[], due_at=None, lease_token=None)
    *others, gates = reversed(people.FEATURES)
    for feature in (*others, contacts, gates):  # The gates last: their lock holds up every arrival.
        feature.erase(person=person, now=now)


def _merged_by(events: QuerySet[WebhookEvent], person: Person) -> set[str]:
    merges = events.filter(kind=WebhookEvent.Kind.MERGE, contact_ids__overlap=list(person.contact_ids))
    return {contact_id for ids in merges.values_list("contact_ids", flat=True) for contact_id in ids}
