"""One person across every feature: who they are, and what happened to them."""

from operator import attrgetter

from core import features
from core.reports import Entry
from portal import contacts
from portal.contacts import Person

FEATURES = features.modules("people")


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
