"""A merged contact stays suppressed for every address of the records that went into it."""

from collections.abc import Collection, Iterable

from django.db import transaction

from core.db import bulk
from core.db.locks import Lock, lock
from core.text.emails import normalize_email
from core.work.progress import DONE, MORE, Progress, Wait
from core.work.wake import wake
from portal import contacts, crm
from portal.client import HubSpot, Lane, Rejected
from suppression.models.entries import MergedAddress, SuppressionEntry
from suppression.models.sync import UnreadMerge
from suppression.services.edits import note_list_changed

TASK = "suppression.read_merges"
_ADDRESS_PROPERTIES = ("email", "hs_additional_emails")


@transaction.atomic
def record(*, old_ids: Collection[str], new_id: str) -> None:
    """Link the addresses of earlier merges at once, and have the rest read from HubSpot."""
    lock(Lock.ADDRESSES)
    earlier = MergedAddress.objects.filter(contact_id__in=set(old_ids) - {new_id})
    link(contact_id=new_id, addresses=earlier.values_list("address", flat=True))
    earlier.delete()
    UnreadMerge.objects.create(contact_id=new_id)
    wake(TASK)


@transaction.atomic
def link(*, contact_id: str, addresses: Iterable[str]) -> None:
    """For addresses that a feature has seen with the records that went into this contact."""
    lock(Lock.ADDRESSES)
    _link((contact_id, address) for address in addresses)


def read_addresses() -> Progress:
    """Complete one batch of merges."""
    unread = dict(UnreadMerge.objects.order_by("pk").values_list("pk", "contact_id")[: crm.BATCH_SIZE])
    if not unread:
        return DONE
    try:
        records = crm.read(HubSpot(Lane.COMPLETIONS), "contacts", unread.values(), _ADDRESS_PROPERTIES)
    except Rejected as rejection:
        return Wait.of(60, str(rejection))
    with transaction.atomic():
        lock(Lock.ADDRESSES)
        _link(
            (record.id, address)
            for record in records.values()
            for name in _ADDRESS_PROPERTIES
            for address in record.properties.get(name, "").split(";")
        )
        UnreadMerge.objects.filter(pk__in=unread).delete()
    return MORE


def _link(pairs: Iterable[tuple[str, str]]) -> None:
    links = {(contact_id, normalize_email(address)) for contact_id, address in pairs}
    unwanted = {"", *contacts.erased(identifier for pair in links for identifier in pair)}
    rows = [{"contact_id": pair[0], "address": pair[1]} for pair in links if unwanted.isdisjoint(pair)]
    bulk.insert(MergedAddress, rows, ignore_conflicts=True)
    if SuppressionEntry.objects.filter(address__in={row["address"] for row in rows}).exists():
        note_list_changed()
