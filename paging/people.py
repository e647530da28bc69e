"""One person's traces in imports."""

from collections.abc import Collection
from datetime import datetime

from django.db import transaction
from django.db.models import Max, QuerySet
from django.urls import reverse

from core.reports import Entry, Level
from paging.models import Imported, Row
from paging.rules.objects import CONTACTS
from paging.selectors import of_person
from paging.services.erasure import erase as erase
from portal.contacts import AddressUse, Person

MOST_ENTRIES = 100
_TOLD: dict[str, tuple[str, Level]] = {
    Row.State.PENDING: ("Waiting to be imported from", "info"),
    Row.State.CREATED: ("Created by an import from", "success"),
    Row.State.UPDATED: ("Updated by an import from", "success"),
    Row.State.UNCHANGED: ("Left unchanged by an import from", "info"),
    Row.State.SKIPPED: ("Skipped in an import from", "info"),
    Row.State.REJECTED: ("Rejected in an import from", "danger"),
    Row.State.RETRIED: ("Rejected, and later tried again, in an import from", "warning"),
}


def address_uses(*, person: Person) -> list[AddressUse]:
    read = _rows(person).values_list("hubspot_id", "email").annotate(Max("read_at"))
    remembered = _imported(person).values_list("hubspot_id", "email").distinct()
    return [AddressUse(*seen) for seen in (*read, *remembered)]


def timeline(*, person: Person) -> list[Entry]:
    entries = []
    for row in _rows(person).prefetch_related("run__feed__source").order_by("-pk")[:MOST_ENTRIES]:
        told, level = _TOLD[row.state]
        url = reverse("admin:paging_row_change", args=[row.pk])
        entries.append(Entry(row.read_at, f"{told} {row.run.feed}", row.reason, url, level))
    return entries


@transaction.atomic
def merge(*, old_ids: Collection[str], new_id: str, now: datetime) -> None:
    merged = Person(contact_ids=frozenset(old_ids))
    _imported(merged).update(hubspot_id=new_id)
    _rows(merged).update(hubspot_id=new_id)


def _rows(person: Person) -> QuerySet[Row]:
    return Row.objects.filter(of_person(person), run__feed__object_type=CONTACTS)


def _imported(person: Person) -> QuerySet[Imported]:
    return Imported.objects.filter(of_person(person), feed__object_type=CONTACTS)
