from datetime import datetime

from django.db.models import Exists, OuterRef

from core.db import bulk
from portal.models import EmailEventCursor
from suppression.models.entries import Resubscription, SuppressionEntry, SuppressionPolicy
from suppression.models.files import SuppressionImport
from suppression.models.sync import ErasedContact, MirroredAddress

State = SuppressionImport.State


def prune(*, before: datetime) -> int:
    """Forget what ended before then. Whatever still suppresses someone stays, however old."""
    old_imports = SuppressionImport.objects.filter(uploaded_at__lt=before)
    old_imports.filter(state=State.DONE).exclude(problems=[]).update(problems=[])
    pruned = bulk.delete(old_imports.filter(state__in=[State.UNDONE, State.REFUSED, State.DISCARDED]))
    # A reader that is still behind may bring an old unsubscribe, which only its resubscription can answer.
    if not EmailEventCursor.objects.exclude(synced_until__gt=before).exists():
        pruned += bulk.delete(SuppressionEntry.objects.ended(before))
        pruned += bulk.delete(Resubscription.objects.filter(subscribed_at__lt=before))
    if not SuppressionPolicy.load().mirror_suppressed:
        pruned += bulk.delete(ErasedContact.objects.all())
    unlisted = ~Exists(SuppressionEntry.objects.filter(address=OuterRef("address")))
    return pruned + bulk.delete(MirroredAddress.objects.filter(unlisted, checked_at__lt=before))
