"""One person in the suppression list: for the contact lookup, merges and erasure."""

from collections.abc import Collection, Iterator
from datetime import datetime

from django.urls import reverse
from django.utils import timezone

from core.reports import Entry
from portal.contacts import Person
from suppression.models.entries import MergedAddress, SuppressionEntry
from suppression.models.sync import MirroredAddress
from suppression.selectors.entries import entries_covering, linked_to
from suppression.services import erasure, merges

MAX_ENTRIES = 50  # Each gives at most two lines.


def identify(*, person: Person) -> Person:
    for model in (MergedAddress, MirroredAddress):
        rows = model.objects.filter(linked_to(person)).exclude(address__startswith="@")
        for contact_id, address in rows.values_list("contact_id", "address"):
            person = person.also(contact_ids=[contact_id], emails=[address])
    return person


def timeline(*, person: Person) -> list[Entry]:
    entries = entries_covering(person=person).select_related("list_import").order_by("-started_at")
    return [line for entry in entries[:MAX_ENTRIES] for line in _lines(entry)]


def merge(*, old_ids: Collection[str], new_id: str, now: datetime) -> None:
    merges.record(old_ids=old_ids, new_id=new_id)


def erase(*, person: Person, now: datetime) -> None:
    erasure.erase(person=person)


def _lines(entry: SuppressionEntry) -> Iterator[Entry]:
    url = reverse("admin:suppression_suppressionentry_change", args=[entry.pk])
    reason = entry.get_reason_display().lower()
    detail = (
        f"{entry.address}. Source: {entry.list_import or entry.get_origin_display()}. {entry.note}".strip()
    )
    yield Entry(entry.started_at, f"Suppressed: {reason}", detail, url, "warning")
    if ended_at := entry.ended_at(timezone.now()):
        yield Entry(ended_at, f"Suppression ended: {reason}", entry.address, url)
