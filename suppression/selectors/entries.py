from collections.abc import Collection, Iterator
from datetime import datetime
from itertools import chain, islice
from typing import Any

from django.db.models import Q
from django.db.models.functions import Coalesce

from core.db import bulk
from core.text.emails import is_domain, normalize_email, parse_addresses
from portal.contacts import Person
from suppression.models.entries import (
    EntryQuerySet,
    MergedAddress,
    SuppressionEntry,
    in_force_at,
)
from suppression.rules import reasons
from suppression.rules.reasons import Origin, SuppressionReason


def linked_to(person: Person) -> Q:
    """Matches the person in a table that pairs contacts with addresses."""
    return Q(contact_id__in=person.contact_ids) | Q(address__in=person.emails)


def entries_covering(*, person: Person) -> EntryQuerySet:
    """Every entry, in force or not, for this person's addresses, their domains and merged records."""
    merged = MergedAddress.objects.filter(contact_id__in=person.contact_ids).values_list("address", flat=True)
    addresses = {address for email in person.all_emails for address in reasons.covering_addresses(email)}
    return SuppressionEntry.objects.filter(address__in=addresses.union(merged))


def search(entries: EntryQuerySet, text: str) -> EntryQuerySet:
    """Any part of an address or domain. It also finds the domain entries that cover it."""
    whole = next(iter(parse_addresses(text)), "")
    if not (term := whole or normalize_email(text)):
        return entries
    covering = Q(address__in=reasons.covering_addresses(term if "@" in term else f"@{term}"))
    if whole and not is_domain(whole):  # The usual search stays on the index.
        return entries.filter(covering | Q(address__startswith=term))
    return entries.filter(covering | Q(address__contains=term))


def still_suppressed(addresses: Collection[str], *, now: datetime) -> int:
    """How many of these an entry in force covers, for itself or for its domain."""
    count, remaining = 0, iter(addresses)
    while batch := [reasons.covering_addresses(address) for address in islice(remaining, 5_000)]:
        entries = SuppressionEntry.objects.in_force(now).filter(address__in=set(chain(*batch)))
        listed = set(entries.values_list("address", flat=True))
        count += sum(not listed.isdisjoint(covering) for covering in batch)
    return count


def undeliverable(addresses: Collection[str], *, now: datetime) -> dict[str, str]:
    """The reason, for each of these normalized addresses that has a hard bounce or a bad verdict in force."""
    entries = SuppressionEntry.objects.undeliverable(now).filter(address__in=addresses)
    return dict(entries.order_by("reason").values_list("address", "reason"))  # A bounce comes last, and wins.


def liftable(entries: EntryQuerySet, *, now: datetime) -> EntryQuerySet:
    """An operator cannot overrule what a recipient told HubSpot."""
    return entries.in_force(now).filter(~Q(origin=Origin.HUBSPOT) | Q(reason=SuppressionReason.HARD_BOUNCE))


def exported_rows(entries: EntryQuerySet, *, now: datetime) -> Iterator[tuple[Any, ...]]:
    """In a form that the importer reads back: only the entries that are in force count as flagged."""
    labels = dict([*SuppressionReason.choices, *Origin.choices])
    rows = entries.prefetch_related(None).annotate(
        is_in_force=in_force_at(now), until=Coalesce("lifted_at", "expires_at")
    )
    columns = ("address", "is_in_force", "reason", "origin", "started_at", "until", "note")
    for address, is_in_force, reason, origin, *rest in bulk.read(rows.values_list(*columns)):
        yield address, "yes" if is_in_force else "no", labels[reason], labels[origin], *rest
