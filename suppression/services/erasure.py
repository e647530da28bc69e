from django.db import transaction
from django.db.models import F, Func, Q, TextField, Value
from django.db.models.functions import Cast

from core.db.locks import Lock, lock
from portal.contacts import Person
from suppression.models.entries import MergedAddress, Resubscription, SuppressionEntry
from suppression.models.files import StagedAddresses, SuppressionImport, UploadedChunk
from suppression.models.sync import MirroredAddress, UnreadMerge
from suppression.selectors.entries import linked_to
from suppression.services import mirror

_ERASED_TEXT = "Erased on request."
_DROPPED_TEXT = "A person was erased while this file waited, and it may have named them. Upload it again."


@transaction.atomic
def erase(*, person: Person) -> None:
    """The person stays suppressed through the hash that `portal.contacts.erase` keeps."""
    lock(Lock.ADDRESSES)
    for email in person.emails:
        _erase_mentions(email)
    if person.emails:
        _drop_waiting_files()
    SuppressionEntry.objects.filter(address__in=person.emails).delete()
    Resubscription.objects.filter(address__in=person.emails).delete()
    MergedAddress.objects.filter(linked_to(person)).delete()
    MirroredAddress.objects.filter(linked_to(person)).delete()
    UnreadMerge.objects.filter(contact_id__in=person.contact_ids).delete()
    mirror.keep_on_list(contact_ids=person.contact_ids)


def _drop_waiting_files() -> None:
    """A packed file cannot be searched or edited. A preview can still be imported without it."""
    files = SuppressionImport.objects.all()
    UploadedChunk.objects.filter(list_import__state__in=SuppressionImport.WAITING).defer("content").delete()
    files.filter(state=SuppressionImport.State.ASKING).update(
        state=SuppressionImport.State.REFUSED, explanation=_DROPPED_TEXT, columns=[]
    )


def _erase_mentions(email: str) -> None:
    """In files that wait for a go-ahead, and in the reports of their bad rows."""
    StagedAddresses.objects.filter(addresses__contains=[email]).update(
        addresses=Func(F("addresses"), Value(email), function="array_remove"),
        dates=Func(F("dates"), Cast(Value(email), TextField()), function="jsonb_delete"),
    )
    for list_import in SuppressionImport.objects.filter(
        Q(problems__icontains=email) | Q(explanation__icontains=email)
    ):
        list_import.problems = [
            (line, _ERASED_TEXT if email in problem.lower() else problem)
            for line, problem in list_import.problems
        ]
        if email in list_import.explanation.lower():
            list_import.explanation = _ERASED_TEXT
        list_import.save(update_fields=["problems", "explanation"])
