"""The one path of a merge, whether a webhook told of it or a read from HubSpot revealed it."""

from collections.abc import Collection
from datetime import datetime

from django.db import transaction

from console import erasure
from core import features
from core.db.locks import Lock, lock
from portal import contacts
from portal.contacts import Person


@transaction.atomic
def merge(*, old_ids: Collection[str], new_id: str, now: datetime) -> None:
    """Harmless to repeat, and merges may be reported in any order."""
    lock(Lock.PEOPLE)  # Before asking who is erased, or an erasure under way would be missed.
    ids = frozenset({*old_ids, new_id})
    if contacts.erased(ids):
        erasure.erase(person=Person(ids), reason="Merged in HubSpot with someone who was erased", now=now)
        return
    survivor = contacts.merge(old_ids=old_ids, new_id=new_id)
    if merged := sorted(ids - {survivor}):
        for feature in reversed(features.modules("people")):
            feature.merge(old_ids=merged, new_id=survivor, now=now)
