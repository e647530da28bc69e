"""Sets up the paging of a source that exists, once it is proved."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction

from core.db.locks import Lock, lock
from paging.models import Source
from paging.rules.styles import Paging
from paging.services.proving import NotConnected, explore


def find_paging(*, source: Source, told: Mapping[str, Any]) -> Paging:
    """Raises NotConnected."""
    signature = source.signature
    found = explore(source=source, sign_ins=[source.auth], records=source.records, told=told)
    if found.paging is None:
        raise NotConnected(
            found.doubt, "Look up “pagination” in the API's documentation, and say how it pages."
        )
    if not found.paging.style and source.paging.style:
        raise NotConnected("The list fits one page at present.", "Its paging was left as it is.")
    with transaction.atomic():
        lock(Lock.CONFIGURATION)
        present = Source.objects.select_for_update(no_key=True).filter(pk=source.pk).first()
        if not present or present.signature != signature:
            raise NotConnected("Someone changed the source meanwhile.", "Look at it, and try again.")
        present.paging = found.paging
        present.save(update_fields=["paging"])
    return found.paging
