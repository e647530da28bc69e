"""Stores what a run has read. Every function takes a locked run, which the caller saves."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import Count, Max, QuerySet

from core.connections import time_units
from core.db import bulk
from paging.models import Feed, Imported, PageMark, Row, Run, Source
from paging.rules import pages
from paging.rules.pages import Cursor, ListingBroken, Page
from paging.rules.rows import Draft
from paging.services import erased, runs

MAX_REPLAYED = 10_000


def store_page(*, run: Run, page: Page, now: datetime) -> None:
    """Raises ListingBroken. The rows of a page that merely ends the listing too soon are kept."""
    marks = page.marks
    rows = [{"run_id": run.pk, "digest": mark} for mark in marks]
    new = {mark for (mark,) in bulk.insert(PageMark, rows, ignore_conflicts=True, returning=["digest"])}
    for mark, meaning in marks.items():
        if mark not in new:
            raise ListingBroken(
                f"The source's pages go round in a loop: page {page.cursor.pages:,} {meaning}."
            )
    stage(run=run, records=page.records, now=now)
    run.cursor = page.cursor
    pages.check_progress(page.cursor, max_pages=run.feed.source.max_pages)


def stage(*, run: Run, records: Sequence[Any], now: datetime) -> None:
    source = run.feed.source
    if not source.is_file:  # Each file's preview judges its own columns.
        time_units.remember(time_units.settle(source.mapping_list, records))
    drafted = erased.draft_rows(run.feed, records)
    drafts = [draft for draft, _ in drafted]
    known = {} if run.trigger == Run.Trigger.RESYNC else imported_versions(source, drafts)
    # Records with no id share an identity when they share a key. The last must win, even if unchanged.
    nameless = [draft for draft in drafts if not draft.record_id and draft.identity in known]
    waiting = {identity for identity, _ in _stored(run, nameless)}
    counted_before = _stored(run, drafts, pk__lte=run.reread_up_to) if run.reread_up_to else set()
    rows = []
    for draft, record in drafted:
        if (draft.identity, draft.version) in counted_before:
            continue
        run.read += 1
        # A rejected row goes through the writer too, to learn which contact in HubSpot it is about.
        stored = replace(draft, state=Row.State.PENDING.value) if draft.state == Row.State.REJECTED else draft
        if is_unchanged(draft, known) and draft.identity not in waiting:
            # With no id, only its row can show that it outranks a record with the same key.
            if draft.record_id or not (source.keep or source.gives_way):
                run.unchanged += 1
                continue
            stored = replace(draft, state=Row.State.UNCHANGED.value)
        is_pending = stored.state == Row.State.PENDING
        if is_pending:
            waiting.add(draft.identity)
            run.deferred += bool(draft.rank)
        run.count([stored.state])
        source_json = msgspec.json.encode(record).decode() if is_pending else ""
        rows.append({"run_id": run.pk, "read_at": now, "record": source_json, **msgspec.to_builtins(stored)})
    # An older rejected version must not be replayed over this one.
    outdated = Row.objects.filter(state=Row.State.REJECTED, identity__any=_identities(drafts))
    _mark_retried(outdated.exclude(run=run))
    bulk.insert(Row, rows)


def imported_versions(source: Source, drafts: Sequence[Draft]) -> dict[UUID | None, UUID]:
    """None for a file: it is imported again to put right what has been changed or deleted in HubSpot."""
    if source.is_file:
        return {}
    return dict(Imported.objects.filter(identity__any=_identities(drafts)).values_list("identity", "version"))


def is_unchanged(draft: Draft, known: dict[UUID | None, UUID]) -> bool:
    return draft.state == Row.State.PENDING and known.get(draft.identity) == draft.version


def start_over(*, run: Run) -> None:
    """Read from the first page again. What the run has stored will not be stored or counted twice."""
    run.marks.all().delete()
    run.rows.filter(key="").delete()  # These could not be recognized again.
    counts = dict(run.rows.values_list("state").annotate(Count("pk")))
    for outcome in Run.OUTCOMES:
        setattr(run, outcome, counts.get(outcome, 0))
    run.read = sum(counts.values())
    run.deferred = run.rows.filter(state=Row.State.PENDING, rank__gt=0).count()
    run.reread_up_to = run.rows.aggregate(last=Max("pk"))["last"] or 0
    run.cursor = Cursor()


def follow_edit(*, run: Run) -> None:
    """The source was edited: the position may mean something else, and waiting values are out of date."""
    source = run.feed.source
    if source.object_type != run.feed.object_type:
        runs.abort(run=run, error="The source's kind of record was changed during the run.")
        return
    if source.is_file:  # It cannot be read again, and its preview was of other mappings.
        runs.abort(run=run, error="The file's mappings were changed during the run.")
        return
    run.rows.filter(state=Row.State.PENDING).delete()
    start_over(run=run)
    run.signature, run.since = source.signature, source.initial_since


@transaction.atomic
def replay(*, rows: QuerySet[Row], now: datetime) -> list[Run]:
    """Map up to MAX_REPLAYED rejected rows afresh, in a new run for each feed. Raises CannotStart."""
    rejected = rows.filter(state=Row.State.REJECTED)
    chosen = list(rejected.order_by("pk").values_list("pk", "run__feed")[:MAX_REPLAYED])
    started = []
    for feed in Feed.objects.filter(pk__in={feed_id for _, feed_id in chosen}).order_by("source", "pk"):
        run = runs.start(
            source=feed.source, variables=feed.variables, trigger=Run.Trigger.REPLAY, now=now
        ).run
        # Read again under the run's lock: an erasure may have come between.
        theirs = rejected.filter(pk__any=[pk for pk, feed_id in chosen if feed_id == feed.pk]).order_by("pk")
        records = [msgspec.json.decode(text) for text in theirs.values_list("record", flat=True)]
        _mark_retried(theirs)
        stage(run=run, records=records, now=now)
        run.save()
        started.append(run)
    return started


def _identities(drafts: Sequence[Draft]) -> list[UUID]:
    return [draft.identity for draft in drafts if draft.identity]


def _stored(run: Run, drafts: Sequence[Draft], **filters: int) -> set[tuple[UUID | None, UUID | None]]:
    """The identity and version of each row that the run has for these drafts' keys."""
    keys = [draft.key for draft in drafts if draft.key]
    return (
        set(run.rows.filter(key__any=keys, **filters).values_list("identity", "version")) if keys else set()
    )


def _mark_retried(rows: QuerySet[Row]) -> None:
    rows.update(state=Row.State.RETRIED, record="")
