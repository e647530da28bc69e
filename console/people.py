"""One person across every feature: who they are, what happened to them, and merges."""

from collections.abc import Collection
from datetime import datetime
from operator import attrgetter

from django.db import transaction

import enrichment.people
import paging.people
import suppression.people
import throttling.people
from core.db.locks import lock
from core.reports import Entry
from portal import contacts
from portal.contacts import Person

FEATURES = (throttling.people, suppression.people, enrichment.people, paging.people)
# Merges and erasures each rewrite several features' rows, so they take turns.
LOCK = "people"


def identify(*, person: Person) -> Person:
    """Adds every id and address that Spillway has seen together with those given."""
    for _ in range(2):  # An address leads to ids, and those to merged ids with addresses of their own.
        person = contacts.identify(person=person)
        for feature in FEATURES:
            person = feature.identify(person=person)
    return contacts.identify(person=person)


def timeline(*, person: Person) -> list[Entry]:
    """Newest first."""
    entries = [entry for feature in FEATURES for entry in feature.timeline(person=person)]
    return sorted(entries, key=attrgetter("at"), reverse=True)


@transaction.atomic
def merge(*, old_ids: Collection[str], new_id: str, now: datetime) -> None:
    lock(LOCK)
    survivor = contacts.merge(old_ids=old_ids, new_id=new_id)
    if merged := sorted({*old_ids, new_id} - {survivor}):
        for feature in FEATURES:
            feature.merge(old_ids=merged, new_id=survivor, now=now)
