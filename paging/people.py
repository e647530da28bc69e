"""One person's traces in imports."""

from collections.abc import Collection
from datetime import datetime

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.urls import reverse

from core.reports import Entry, Level
from paging.models import Imported, Row, Run, Source
from paging.rules.objects import CONTACTS
from paging.rules.rows import ERASED, erasure_name
from paging.services.runs import lock_starts
from portal import contacts
from portal.contacts import Person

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


def identify(*, person: Person) -> Person:
    for rows in (_imported(person), _rows(person)):
        pairs = list(rows.values_list("hubspot_id", "email").distinct())
        person = person.also(contact_ids=(pair[0] for pair in pairs), emails=(pair[1] for pair in pairs))
    return person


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


@transaction.atomic
def erase(*, person: Person, now: datetime) -> None:
    """Rows stay, nameless, so that their runs still add up. Later imports skip the person by their hashes."""
    # Until the hashes are committed, no run may start or store a page.
    lock_starts(*Source.objects.order_by("pk"))
    list(Run.objects.filter(finished_at=None).order_by("pk").select_for_update(no_key=True).values("pk"))
    rows, imported = _rows(person), _imported(person)
    own_ids = {
        key
        for found in (rows, imported)
        for key in found.exclude(key=F("email")).values_list("key", flat=True)
    }
    contacts.erase(person=Person(contact_ids=frozenset(map(erasure_name, own_ids))), now=now)
    unwritten = rows.filter(state__in=[Row.State.PENDING, Row.State.REJECTED])
    for run_id, state in unwritten.values_list("run", "state"):
        was_rejected = int(state == Row.State.REJECTED)
        Run.objects.filter(pk=run_id).update(skipped=F("skipped") + 1, rejected=F("rejected") - was_rejected)
    unwritten.update(state=Row.State.SKIPPED)
    blank = dict.fromkeys(["record_id", "key", "email", "hubspot_id", "record"], "")
    rows.update(**blank, values={}, identity=None, version=None, reason=ERASED)
    imported.delete()


def _rows(person: Person) -> QuerySet[Row]:
    return Row.objects.filter(_is(person), run__feed__object_type=CONTACTS)


def _imported(person: Person) -> QuerySet[Imported]:
    return Imported.objects.filter(_is(person), feed__object_type=CONTACTS)


def _is(person: Person) -> Q:
    return Q(hubspot_id__in=person.contact_ids) | Q(email__in=person.emails)
