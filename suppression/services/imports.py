"""A file's way onto the suppression list: read and staged, previewed, written in parts, and undone."""

from contextlib import suppress
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import IO, Any

from django.db import connection, transaction

from core import audit
from core.db.locks import Lock, lock
from core.tables import uploads
from core.tables.reading import UnreadableFile
from core.work.progress import DONE, MORE, Progress
from core.work.wake import wake
from suppression.models.entries import SuppressionEntry, SuppressionPolicy
from suppression.models.files import SuppressionImport
from suppression.rules.files.layout import Options
from suppression.rules.reasons import Origin, SuppressionReason
from suppression.selectors import files
from suppression.services import staging
from suppression.services.edits import note_list_changed

State = SuppressionImport.State

TASK = "suppression.import_files"
LEASE = timedelta(minutes=3)  # Outlasts reading the largest file, which is one step.

_WRITE_PART = """
    INSERT INTO suppression_suppressionentry
        (address, reason, origin, subscription_id, note, list_import_id, started_at, expires_at)
    SELECT address, reason, %(origin)s, '', '', list_import_id, %(at)s, %(at)s + %(period)s::interval
    FROM suppression_stagedaddresses, unnest(addresses) AS address
    WHERE id = %(part)s AND address <> ALL(%(erased)s)
"""


class WrongState(Exception):
    """Someone else moved this import on first."""


@transaction.atomic
def upload(*, name: str, file: IO[bytes], options: Options, by: str) -> SuppressionImport:
    """Hand a file to a worker, which reads it and prepares the preview."""
    list_import = SuppressionImport.objects.create(name=name, uploaded_by=by, options=asdict(options))
    uploads.store(list_import, file)
    wake(TASK)
    return list_import


@transaction.atomic
def read_now(*, name: str, file: IO[bytes], options: Options, by: str, now: datetime) -> SuppressionImport:
    """Prepare the preview in this process. Raises UnreadableFile, and then leaves no trace."""
    list_import = SuppressionImport.objects.create(name=name, uploaded_by=by, options=asdict(options))
    _prepare_preview(list_import, file, now=now)
    return list_import


def confirm(*, list_import: SuppressionImport, now: datetime) -> None:
    _move(list_import, [State.PREVIEW], State.IMPORTING, started_at=now)
    wake(TASK)


@transaction.atomic
def discard(*, list_import: SuppressionImport) -> None:
    lock(Lock.ADDRESSES)  # An erasure changes the parts and then the file.
    _move(list_import, [State.READING, State.PREVIEW], State.DISCARDED)
    list_import.staged.defer("addresses").delete()


@transaction.atomic
def undo(*, list_import: SuppressionImport) -> None:
    """Also stops an import that is under way."""
    lock(Lock.ADDRESSES)
    _move(list_import, [State.IMPORTING, State.DONE], State.UNDOING)
    list_import.staged.defer("addresses").delete()
    wake(TASK)


def work_on(*, import_id: int, now: datetime) -> Progress:
    """Read the file, write or undo one part of it, or discard a forgotten preview."""
    if not (list_import := files.due(now=now).filter(pk=import_id).first()):
        return DONE
    with suppress(WrongState):  # An operator was quicker.
        if list_import.state == State.READING:
            _read_upload(list_import, now=now)
        elif list_import.state == State.PREVIEW:
            discard(list_import=list_import)
        else:
            advance(list_import=list_import)
    return MORE


def import_now(*, list_import: SuppressionImport, now: datetime) -> None:
    """Confirm it and write it in this process. If the process dies, a worker finishes the import."""
    confirm(list_import=list_import, now=now)
    audit.record(list_import, "Import from the command line")
    while list_import.state == State.IMPORTING:
        advance(list_import=list_import)


@transaction.atomic
def advance(*, list_import: SuppressionImport) -> None:
    """Write or undo one more part, and refresh `list_import`. Safe from several processes at once."""
    lock(Lock.ADDRESSES)
    list_import.refresh_from_db(from_queryset=SuppressionImport.objects.select_for_update())
    if list_import.state == State.IMPORTING:
        _write_part(list_import)
    elif list_import.state == State.UNDOING:
        _delete_part(list_import)
    list_import.save(update_fields=["state", "written"])
    note_list_changed()


@transaction.atomic
def _move(list_import: SuppressionImport, states: list[State], state: State, **changes: object) -> None:
    unmoved = SuppressionImport.objects.filter(pk=list_import.pk, state__in=states)
    if not unmoved.update(state=state, **changes):
        raise WrongState(f"{list_import} has changed in the meantime. Look at it again.")
    vars(list_import).update(changes, state=state)
    uploads.drop(list_import)  # Only a file that waits to be read needs them.


def _read_upload(list_import: SuppressionImport, *, now: datetime) -> None:
    try:
        with uploads.opened(list_import) as file:
            _prepare_preview(list_import, file, now=now)
    except UnreadableFile as refusal:
        _move(list_import, [State.READING], State.REFUSED, explanation=str(refusal))


@transaction.atomic
def _prepare_preview(list_import: SuppressionImport, file: IO[bytes], *, now: datetime) -> None:
    description = staging.stage(list_import=list_import, file=file, now=now)
    _move(list_import, [State.READING], State.PREVIEW, **description)


def _write_part(list_import: SuppressionImport) -> None:
    part = list_import.staged.order_by("pk").first()
    if part is None:
        list_import.state = State.DONE
        return
    arguments: dict[str, Any] = {
        "part": part.pk,
        "origin": Origin.FILE.value,
        "at": list_import.started_at,
        "period": SuppressionPolicy.load().bounce_period
        if part.reason == SuppressionReason.HARD_BOUNCE
        else None,
        "erased": list(filter(staging.erasure_check(), part.addresses)),  # Erased while the file was read.
    }
    with connection.cursor() as cursor:
        cursor.execute(_WRITE_PART, arguments)
        list_import.written += cursor.rowcount
    part.delete()


def _delete_part(list_import: SuppressionImport) -> None:
    part = list_import.entries.order_by("pk").values("pk")[: staging.PART_SIZE]
    # `delete()` would load every row, to send the signals on which the audit log listens.
    deleted = SuppressionEntry.objects.filter(pk__in=part)._raw_delete(connection.alias)
    list_import.written = max(list_import.written - deleted, 0)
    if not deleted:
        list_import.state, list_import.written = State.UNDONE, 0
