"""Which HubSpot contacts belong on the two lists: Spillway holds addresses, and a static list holds ids."""

import time
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from core.alerts.kinds import raise_alert
from core.db import bulk
from core.db.locks import Lock, lock
from core.text.emails import is_domain, normalize_email
from core.work import leases
from portal import contacts, crm
from portal.client import Api, HubSpot, Rejected
from suppression.models.entries import MergedAddress, SuppressionEntry
from suppression.models.sync import MirroredAddress
from suppression.rules.reasons import covering_addresses

# A contact may be created, or change address, after we looked.
LOOK_AGAIN_AFTER = timedelta(days=1)
ADDRESSES_PER_TURN = 2_000
SEARCH_PAGE = 200
SEARCH_PAUSE_SECONDS = 0.25  # HubSpot allows five searches a second, apart from its other limits.


def suppressed_to_look_up(*, now: datetime) -> list[str]:
    """The next addresses and domains whose contacts are not known, or were last looked for a day ago."""
    entries = SuppressionEntry.objects.in_force(now).values_list("address", flat=True)
    known = MirroredAddress.objects.filter(address=OuterRef("address"))
    due = list(entries.filter(~Exists(known)).order_by("-pk")[:ADDRESSES_PER_TURN])
    stale = MirroredAddress.objects.filter(_is_suppressed(now), checked_at__lt=now - LOOK_AGAIN_AFTER)
    return [*due, *stale.values_list("address", flat=True)[: ADDRESSES_PER_TURN - len(due)]]


def suppressed_ids(*, now: datetime) -> QuerySet[MirroredAddress, str]:
    found = MirroredAddress.objects.filter(_is_suppressed(now)).exclude(contact_id="")
    merged = MergedAddress.objects.filter(_is_suppressed(now))
    return found.values_list("contact_id", flat=True).union(merged.values_list("contact_id", flat=True))


def unknown(addresses: set[str], *, now: datetime) -> list[str]:
    fresh = MirroredAddress.objects.filter(address__in=addresses, checked_at__gte=now - LOOK_AGAIN_AFTER)
    return sorted(addresses.difference(fresh.values_list("address", flat=True)))[:ADDRESSES_PER_TURN]


def ids_of(addresses: set[str]) -> set[str]:
    found = MirroredAddress.objects.filter(address__in=addresses).exclude(contact_id="")
    return set(found.values_list("contact_id", flat=True))


def look_up(wanted: Collection[str], hubspot: HubSpot, lease: leases.Held, *, now: datetime) -> None:
    addresses = sorted(set(wanted))
    mailboxes = crm.reading.batches([address for address in addresses if not is_domain(address)])
    for batch in [*mailboxes, *([domain] for domain in filter(is_domain, addresses))]:
        _store(batch, _find(batch, hubspot, lease), now=now)


def _find(batch: Sequence[str], hubspot: HubSpot, lease: leases.Held) -> list[tuple[str, str]]:
    """Each address, or the one domain, with its contacts. One that HubSpot rejects holds up no other."""
    lease.renew()
    try:
        if is_domain(batch[0]):
            return [(batch[0], contact_id) for contact_id in _search(hubspot, lease, batch[0])]
        records = crm.read(hubspot, "contacts", batch, [], id_property="email")
    except Rejected as rejection:
        if len(batch) > 1:
            return [pair for half in crm.reading.halves(batch) for pair in _find(half, hubspot, lease)]
        raise_alert(
            cause="suppression:lookup",
            title="Some contacts may be missing from Spillway's lists in HubSpot",
            detail=f"HubSpot would not look up {batch[0]}, which is tried again daily. {rejection}",
        )
        return []
    return [(address, record.id) for address, record in records.items()]


def _is_suppressed(now: datetime) -> Exists:
    return Exists(SuppressionEntry.objects.in_force(now).filter(address=OuterRef("address")))


def _search(hubspot: HubSpot, lease: leases.Held, domain: str) -> Iterator[str]:
    """Paged by id, because one search stops at 10,000 results."""
    last_id = "0"
    while True:
        after = {"propertyName": "hs_object_id", "operator": "GT", "value": last_id}
        query = {
            "filterGroups": [
                {
                    "filters": [
                        {"propertyName": "email", "operator": "CONTAINS_TOKEN", "value": pattern},
                        after,
                    ]
                }
                for pattern in (f"*{domain}", f"*.{domain[1:]}")
            ],
            "sorts": [{"propertyName": "hs_object_id", "direction": "ASCENDING"}],
            "properties": ["email"],
            "limit": SEARCH_PAGE,
        }
        results = hubspot.post(Api.OBJECTS.path("contacts", "search"), query).get("results") or []
        lease.renew()
        time.sleep(SEARCH_PAUSE_SECONDS)
        for result in results:
            last_id = str(result["id"])
            # A token can match more than the domain itself.
            if domain in covering_addresses(normalize_email(result["properties"].get("email") or "")):
                yield last_id
        if len(results) < SEARCH_PAGE:
            return


@transaction.atomic
def _store(asked: Sequence[str], found: list[tuple[str, str]], *, now: datetime) -> None:
    lock(Lock.ADDRESSES)
    MirroredAddress.objects.filter(address__in=asked).delete()
    erased = contacts.erased([*asked, *(contact_id for _, contact_id in found)])
    pairs = [pair for pair in found if erased.isdisjoint(pair)]
    pairs += [(address, "") for address in set(asked).difference(dict(pairs), erased)]
    rows = [
        {"address": address, "contact_id": contact_id, "checked_at": now} for address, contact_id in pairs
    ]
    bulk.insert(MirroredAddress, rows, ignore_conflicts=True)
