"""The one path of a merge, whether a webhook told of it or a read from HubSpot revealed it."""

from collections.abc import Collection
from datetime import datetime

from django.db import transaction

from console import erasure, people
from core.db.locks import Lock, lock
from portal import contacts


def merge(*, old_ids: Collection[str], new_id: str, now: datetime) -> None:
    """Harmless to repeat, and merges may be reported in any order. Raises HubSpotError."""
    ids = frozenset({*old_ids, new_id})
    with transaction.atomic():
        lock(Lock.PEOPLE)  # Before asking who is erased, or an erasure under way would be missed.
        if not contacts.erased(ids):
            survivor = contacts.merge(old_ids=old_ids, new_id=new_id)
            if merged := sorted(ids - {survivor}):
                for follow in people.each_feature("merge"):
                    follow(old_ids=merged, new_id=survivor, now=now)
            return
    erasure.erase_record(contact_ids=ids, reason="Merged in HubSpot with someone who was erased", now=now)
