"""Removes a person from every table, leaving only the keyed hashes that keep them suppressed."""

import re
from datetime import datetime
from typing import Any
from urllib.parse import quote

from auditlog.models import LogEntry
from django.db import transaction
from django.db.models import Q, QuerySet

from console import people
from console.models import WebhookEvent
from core import audit
from core.db.locks import Lock, lock
from core.models import Alert
from enrichment.models import Vendor
from paging.models import Run
from portal import contacts
from portal.contacts import Person
from portal.models import ErasedPerson
from sentinel.models import Campaign, IncidentEvent
from suppression.models import SuppressionEntry, SuppressionImport
from throttling.models import Triage

ERASED = "[erased]"
# Text that can mention anyone, because people type it or it quotes another system.
FREE_TEXT: list[tuple[QuerySet[Any], list[str]]] = [
    (LogEntry.objects.all(), ["object_repr", "changes", "additional_data"]),
    (Alert.objects.all(), ["title", "detail", "link"]),
    (Campaign.objects.all(), ["name"]),
    (IncidentEvent.objects.all(), ["detail"]),
    (Run.objects.all(), ["error", "read_problem", "write_problem"]),
    (SuppressionEntry.objects.filter(list_import=None), ["note"]),  # A file's millions have no notes.
    (SuppressionImport.objects.all(), ["name"]),
    (Triage.objects.all(), ["reason", "scope"]),
    (Vendor.objects.all(), ["pause_detail"]),
]
# A shorter id could as well be a cap or a count, so it is a mention only after a word such as "contact".
_UNMISTAKABLE_ID_LENGTH = 7


@transaction.atomic
def erase(*, person: Person, reason: str = "", now: datetime) -> None:
    """All or nothing, and harmless to repeat."""
    lock(Lock.PEOPLE)
    person = people.identify(person=person)
    pending = WebhookEvent.objects.filter(due_at__isnull=False)
    while merged := _merged_by(pending, person) - person.contact_ids:
        person = people.identify(person=person.also(contact_ids=merged))

    audit.record(ErasedPerson, "Erased a person", reason=reason)
    _blank_mentions(person)
    theirs = pending.filter(contact_ids__overlap=list(person.contact_ids))
    theirs.update(contact_ids=[], due_at=None, lease_token=None)
    *others, gates = reversed(people.FEATURES)
    for feature in (*others, contacts, gates):  # The gates last: their lock holds up every arrival.
        feature.erase(person=person, now=now)


def _merged_by(events: QuerySet[WebhookEvent], person: Person) -> set[str]:
    merges = events.filter(kind=WebhookEvent.Kind.MERGE, contact_ids__overlap=list(person.contact_ids))
    return {contact_id for ids in merges.values_list("contact_ids", flat=True) for contact_id in ids}


def mentions_of(person: Person) -> re.Pattern[str]:
    """Matches the person's addresses and ids, and no longer address or number that contains one."""
    patterns = [rf"(?<![\w.+%-]){re.escape(email)}(?![\w-]|\.\w)" for email in _spellings(person)]
    for contact_id in person.contact_ids:
        lead = "" if len(contact_id) >= _UNMISTAKABLE_ID_LENGTH else r"(?:(?<=contact )|(?<=id )|(?<=q=))"
        patterns.append(rf"{lead}(?<!\w){re.escape(contact_id)}(?!\w)")
    return re.compile("|".join(patterns), re.IGNORECASE)


def _spellings(person: Person) -> set[str]:
    return {spelling for email in person.emails for spelling in (email, quote(email))}


def _blank_mentions(person: Person) -> None:
    mentions = mentions_of(person)

    def blank(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: blank(item) for key, item in value.items()}
        if isinstance(value, list):
            return [blank(item) for item in value]
        return mentions.sub(ERASED, value) if isinstance(value, str) else value

    names = _spellings(person) | person.contact_ids
    for rows, fields in FREE_TEXT:
        tests = [(f"{field}__icontains", name) for field in fields for name in names]
        for row in rows.filter(Q(*tests, _connector=Q.OR)).values("pk", *fields):
            key = row.pop("pk")
            if (blanked := blank(row)) != row:
                rows.filter(pk=key).update(**blanked)
