"""Keeps erased people out of imports. Every record, variable and preview passes through here."""

from collections.abc import Mapping, Sequence
from typing import Any

from paging.models import Feed
from paging.rules.objects import CONTACTS
from paging.rules.rows import ERASED, Draft, erasure_names, is_about
from paging.services.ranks import drafts_of
from portal import contacts, mentions
from portal.contacts import Person
from portal.mentions import Mentions
from portal.models import ErasedPerson


def draft_rows(feed: Feed, records: Sequence[Any]) -> list[tuple[Draft, Any]]:
    """What each record becomes, and what may be stored of it.

    An erased person's own record is skipped. Anyone else's goes on without the mention of them.
    """
    drafted = list(zip(drafts_of(feed, records), records, strict=True))
    if not ErasedPerson.objects.exists():
        return drafted
    is_contact = feed.object_type == CONTACTS
    names = [erasure_names(draft, feed.source.id_property) if is_contact else set() for draft, _ in drafted]
    addresses = [set(mentions.addresses_in([record, draft.key, draft.values])) for draft, record in drafted]
    erased = contacts.erased(set().union(*names, *addresses))
    kept = []
    for (draft, record), known_as, mentioned in zip(drafted, names, addresses, strict=True):
        found = Mentions(Person(emails=frozenset(mentioned & erased))) if mentioned & erased else None
        if known_as & erased or (found and is_about(found, draft.key, draft.values, is_contact=is_contact)):
            kept.append((Draft.skipped(ERASED), None))
        elif found:
            blanked = found.blank(record, alone="")
            kept.append((drafts_of(feed, [blanked])[0], blanked))
        else:
            kept.append((draft, record))
    return kept


def mentioned_in(value: Any) -> Mentions:
    """Of the erased addresses in a JSON value."""
    return Mentions(Person(emails=frozenset(contacts.erased(mentions.addresses_in(value)))))


def are_named_by(variables: Mapping[str, str]) -> bool:
    """Whether a request with these variables would ask the source about someone who was erased."""
    values = list(variables.values())
    ids = [value for value in values if value.isdecimal() and len(value) >= mentions.UNMISTAKABLE_ID_LENGTH]
    return any(mentions.ERASED in value for value in values) or bool(
        contacts.erased([*ids, *mentions.addresses_in(values)])
    )


def is_erased_contact(object_type: str, object_id: str) -> bool:
    return object_type == CONTACTS and bool(contacts.erased([object_id]))
