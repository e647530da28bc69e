"""Asks HubSpot which contacts have an address or a domain."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

from django.db import transaction

from core.db import bulk
from core.db.locks import Lock, lock
from core.text.emails import is_domain, normalize_email
from core.work.batches import Halving
from core.work.runner import Slice
from portal import contacts, crm
from portal.client import HubSpot, Rejected
from suppression import alerts
from suppression.models.sync import MirroredAddress
from suppression.rules.reasons import covering_addresses


def look_up(wanted: Collection[str], hubspot: HubSpot, time_slice: Slice, *, now: datetime) -> None:
    """An address or a domain that HubSpot rejects holds up no other."""
    addresses = sorted(set(wanted))
    mailboxes = Halving([each for each in addresses if not is_domain(each)], size=crm.BATCH_SIZE)
    for parts in (mailboxes, Halving(list(filter(is_domain, addresses)), size=1)):
        for batch in parts:
            time_slice.renew()
            try:
                _store(batch, _find(batch, hubspot, time_slice), now=now)
            except Rejected as rejection:
                if not parts.halve(batch):
                    _store(batch, [], rejection=str(rejection), now=now)
    if addresses:
        alerts.lookup_rejected.check()


def _find(batch: Sequence[str], hubspot: HubSpot, time_slice: Slice) -> list[tuple[str, str]]:
    """Each address, or the one domain, with its contacts."""
    if is_domain(batch[0]):
        return [(batch[0], contact_id) for contact_id in _search(hubspot, time_slice, batch[0])]
    records = crm.read(hubspot, "contacts", batch, [], id_property="email")
    return [(address, record.id) for address, record in records.items()]


def _search(hubspot: HubSpot, time_slice: Slice, domain: str) -> Iterator[str]:
    """Paged by id, because one search stops at 10,000 results."""
    last_id = "0"
    while True:
        records = crm.search_domain(hubspot, domain, after=last_id)
        time_slice.renew()
        for record in records:
            last_id = record.id
            # A token can match more than the domain itself.
            if domain in covering_addresses(normalize_email(record.properties.get("email", ""))):
                yield last_id
        if len(records) < crm.SEARCH_PAGE:
            return


@transaction.atomic
def _store(asked: Sequence[str], found: list[tuple[str, str]], *, now: datetime, rejection: str = "") -> None:
    lock(Lock.ADDRESSES)
    MirroredAddress.objects.filter(address__in=asked).delete()
    erased = contacts.erased([*asked, *(contact_id for _, contact_id in found)])
    pairs = [pair for pair in found if erased.isdisjoint(pair)]
    pairs += [(address, "") for address in set(asked).difference(dict(pairs), erased)]
    rows = [
        {"address": address, "contact_id": contact_id, "checked_at": now, "rejection": rejection}
        for address, contact_id in pairs
    ]
    bulk.insert(MirroredAddress, rows, ignore_conflicts=True)
