"""One person in the suppression list: for the contact lookup, merges and erasure."""

from collections.abc import Collection, Iterator
from datetime import datetime

from django.db import transaction
from django.db.models import F, Func, Q, Value
from django.urls import reverse
from django.utils import timezone

from core.db.locks import Lock, lock
from core.reports import Entry
from portal.contacts import Person
from suppression import selectors
from suppression.models.entries import MergedAddress, Resubscription, SuppressionEntry
from suppression.models.files import StagedAddresses, SuppressionImport
from suppression.models.sync import MirroredAddress, UnreadMerge
from suppression.services import merges, mirror
from throttling.models import Arrival

MAX_ENTRIES = 50  # Each gives at most two lines.
_ERASED_TEXT = "Erased on request."


def identify(*, person: Person) -> Person:
    for model in (MergedAddress, MirroredAddress):
        rows = model.objects.filter(_linked_to(person)).exclude(address__startswith="@")
        for contact_id, address in rows.values_list("contact_id", "address"):
            person = person.also(contact_ids=[contact_id], emails=[address])
    return person


def timeline(*, person: Person) -> list[Entry]:
    entries = selectors.entries_covering(person=person).select_related("list_import").order_by("-started_at")
    return [line for entry in entries[:MAX_ENTRIES] for line in _lines(entry)]


def merge(*, old_ids: Collection[str], new_id: str, now: datetime) -> None:
    seen_at_gates = Arrival.objects.filter(contact_id__in=[*old_ids, new_id]).values_list("email", flat=True)
    merges.record(old_ids=old_ids, new_id=new_id, known_addresses=seen_at_gates.distinct())


@transaction.atomic
def erase(*, person: Person, now: datetime) -> None:
    """The person stays suppressed through the hash that `portal.contacts.erase` keeps."""
    lock(Lock.ADDRESSES)
    SuppressionEntry.objects.filter(address__in=person.emails).delete()
    Resubscription.objects.filter(address__in=person.emails).delete()
    MergedAddress.objects.filter(_linked_to(person)).delete()
    MirroredAddress.objects.filter(_linked_to(person)).delete()
    UnreadMerge.objects.filter(contact_id__in=person.contact_ids).delete()
    for email in person.emails:
        _erase_mentions(email)
    mirror.keep_on_list(contact_ids=person.contact_ids)


def _linked_to(person: Person) -> Q:
    return Q(contact_id__in=person.contact_ids) | Q(address__in=person.emails)


def _lines(entry: SuppressionEntry) -> Iterator[Entry]:
    url = reverse("admin:suppression_suppressionentry_change", args=[entry.pk])
    reason = entry.get_reason_display().lower()
    detail = (
        f"{entry.address}. Source: {entry.list_import or entry.get_origin_display()}. {entry.note}".strip()
    )
    yield Entry(entry.started_at, f"Suppressed: {reason}", detail, url, "warning")
    if ended_at := entry.ended_at(timezone.now()):
        yield Entry(ended_at, f"Suppression ended: {reason}", entry.address, url)


def _erase_mentions(email: str) -> None:
    """In files that wait for a go-ahead, and in the reports of their bad rows."""
    StagedAddresses.objects.filter(addresses__contains=[email]).update(
        addresses=Func(F("addresses"), Value(email), function="array_remove")
    )
    for list_import in SuppressionImport.objects.filter(
        Q(problems__icontains=email) | Q(explanation__icontains=email)
    ):
        list_import.problems = [
            (line, _ERASED_TEXT if email in problem.lower() else problem)
            for line, problem in list_import.problems
        ]
        if email in list_import.explanation.lower():
            list_import.explanation = _ERASED_TEXT
        list_import.save(update_fields=["problems", "explanation"])
