"""Quotes a HubSpot list, and then queues its members behind new leads."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from core.work.progress import DONE, MORE, Progress
from core.work.wake import wake
from enrichment.models import Backfill, CountedDomain, Job, Problem, SharedJob, Vendor
from enrichment.models.jobs import UNSENT
from enrichment.rules import quotes, transitions, waterfall
from enrichment.selectors.backfills import still_wanted_by
from enrichment.services import ceilings, counting, intake, replay, store
from portal import lists
from portal.client import LONGEST_CALL, HubSpot, HubSpotError, Lane, Rejected, Unavailable

logger = logging.getLogger(__name__)

Stage = Backfill.Stage
READ_LISTS = "enrichment.read_lists"
FINISH_STOPS = "enrichment.finish_stops"
LET_GO_AT_ONCE = 5000
PATIENCE_SECONDS = 5
LEASE = LONGEST_CALL + timedelta(seconds=2 * PATIENCE_SECONDS)
PAGES_COUNTED_AT_ONCE = 2  # While the operator waits. A longer list is counted in the background.
# Such a count stands for this long, and for this much growth: an active list never holds still.
COUNT_LASTS = timedelta(hours=1)
GROWTH_IGNORED = 0.01


class UnusableList(Exception):
    """The text is fit to show to an operator."""


def draft(*, vendor: Vendor, list_id: str, now: datetime) -> Backfill:
    """Look the list up, so that its size and cost can be seen before it starts. Raises UnusableList."""
    found = _find(list_id)
    backfill = Backfill.objects.create(
        vendor=vendor, list_id=list_id, list_name=found.name, size=found.size, created_at=now
    )
    if _is_long(backfill):
        _count_in_background(backfill)
    return backfill


def count_again(*, backfill: Backfill, now: datetime) -> bool:
    """Bring the draft's `size` and `tally` up to date, or start to and return False. Raises UnusableList."""
    counted_size, backfill.size = backfill.size, _find(backfill.list_id).size
    if not _is_long(backfill) and _count_at_once(backfill, now):
        return True
    steps = waterfall.vendors_from(backfill.vendor, Vendor.objects.defer("secret").in_bulk())
    is_recent = backfill.counted_at and now - backfill.counted_at < COUNT_LASTS
    is_same_waterfall = max(backfill.tally, key=len, default="") == quotes.route(steps)
    if is_recent and is_same_waterfall and backfill.size <= counted_size * (1 + GROWTH_IGNORED):
        return True
    _count_in_background(backfill)
    return False


@transaction.atomic
def start(*, backfill: Backfill, vendors: Mapping[int, Vendor], now: datetime) -> bool:
    """Approve its `tally` at the prices of `vendors`. Returns whether it was still a draft."""
    drafted = Backfill.objects.filter(pk=backfill.pk, stage=Stage.DRAFT)
    if not drafted.select_for_update().exists():
        return False
    approval = ceilings.approve(quotes.worst(backfill.tally, vendors), now=now)
    drafted.update(
        stage=Stage.READING,
        approval=approval,
        size=backfill.size,
        tally=backfill.tally,
        cursor="",
        members_read=0,
    )
    wake(READ_LISTS)
    return True


def stop(*, backfill: Backfill, now: datetime) -> int:
    """Returns how many jobs were cancelled at once. A worker sees to the rest, even if this is cut short."""
    Backfill.objects.filter(pk=backfill.pk).update(stage=Stage.STOPPING)
    backfill.stage = Stage.STOPPING
    cancelled = let_go_some(backfill=backfill, now=now)
    wake(FINISH_STOPS)
    return cancelled


def let_go_some(*, backfill: Backfill, now: datetime) -> int:
    """Returns how many jobs were cancelled. One that a workflow or another backfill asks for goes on."""
    wanted, cancelled = still_wanted_by(backfill), 0

    def let_go(batch: Sequence[Job], is_large: bool) -> None:
        nonlocal cancelled
        running = SharedJob.objects.filter(job__in=batch, backfill__stage__in=(Stage.READING, Stage.READ))
        heirs = {share.job_id: share.backfill for share in running.select_related("backfill")}
        unwanted = [job for job in batch if not _hand_over(job, backfill, heirs.get(job.pk))]
        for job in unwanted:
            transitions.skip(job, Problem.CANCELLED, now=now)
        store.publish(batch, now=now)
        replay.restore_earlier_purchases(unwanted, now=now)
        cancelled += len(unwanted)

    first = list(wanted.values_list("pk", flat=True)[:LET_GO_AT_ONCE])
    # By id alone, or PostgreSQL searches the whole backfill for each batch. `_hand_over` judges each again.
    replay.in_batches(Job.objects.filter(pk__any=first), QuerySet.all, let_go)
    if not wanted.exists():  # Also a step that was started meanwhile, by one that ended.
        Backfill.objects.filter(pk=backfill.pk, stage=Stage.STOPPING).update(stage=Stage.STOPPED)
        backfill.stage = Stage.STOPPED
    return cancelled


def undo(*, backfill: Backfill, now: datetime) -> int:
    """Returns how many of its jobs are to be undone. Those that it only shares are not its to undo."""
    Backfill.objects.filter(pk=backfill.pk).update(stage=Stage.UNDONE)
    return replay.undo(jobs=backfill.jobs.all(), now=now)


def at_stage(*stages: Stage) -> list[int]:
    return list(Backfill.objects.filter(stage__in=stages).order_by("pk").values_list("pk", flat=True))


def finish_stop(*, backfill_id: int, now: datetime) -> Progress:
    if not (backfill := Backfill.objects.filter(pk=backfill_id, stage=Stage.STOPPING).first()):
        return DONE
    let_go_some(backfill=backfill, now=now)
    return MORE


def read_page(*, backfill_id: int) -> Progress:
    reading = Backfill.objects.filter(pk=backfill_id, stage__in=(Stage.COUNTING, Stage.READING))
    if not (backfill := reading.select_related("vendor").first()):
        return DONE
    hubspot = HubSpot(Lane.BULK, patience=PATIENCE_SECONDS)
    try:
        members, cursor = lists.read_members(hubspot, backfill.list_id, after=backfill.cursor)
        if backfill.stage == Stage.COUNTING:
            tally = Counter(backfill.tally)
            tally.update(counting.tally(hubspot, backfill, members, now=timezone.now()))
            _turn_page(backfill, members, cursor, then=Stage.DRAFT, tally=tally, counted_at=timezone.now())
        else:
            _queue_page(backfill, members, cursor=cursor, now=timezone.now())
    except Rejected as rejection:
        logger.warning("A backfill failed. %s", rejection, extra={"backfill_id": backfill.pk})
        reading.update(stage=Stage.FAILED, error=str(rejection))
        return DONE
    except Unavailable as outage:
        reading.update(error=str(outage))
        raise
    return MORE


def _find(list_id: str) -> lists.HubSpotList:
    try:
        found = lists.find(HubSpot(Lane.COMPLETIONS, patience=PATIENCE_SECONDS), list_id)
    except HubSpotError as error:
        raise UnusableList(str(error)) from error
    if found is None:
        raise UnusableList(f"HubSpot has no list with the id {list_id}.")
    if not found.holds_contacts:
        raise UnusableList(f"“{found.name}” is not a list of contacts.")
    return found


def _is_long(backfill: Backfill) -> bool:
    return backfill.size > PAGES_COUNTED_AT_ONCE * lists.PAGE_SIZE


def _count_at_once(backfill: Backfill, now: datetime) -> bool:
    """False if the list is longer than HubSpot said."""
    hubspot, members, cursor = HubSpot(Lane.COMPLETIONS, patience=PATIENCE_SECONDS), [], ""
    try:
        for _ in range(PAGES_COUNTED_AT_ONCE):
            page, cursor = lists.read_members(hubspot, backfill.list_id, after=cursor)
            members += page
            if not cursor:
                backfill.size = len(members)
                backfill.tally = dict(counting.tally(hubspot, backfill, members, now=now))
                return True
    except HubSpotError as error:
        raise UnusableList(str(error)) from error
    return False


def _count_in_background(backfill: Backfill) -> None:
    """The tally starts with the whole waterfall, by which `count_again` notices a change to that."""
    steps = waterfall.vendors_from(backfill.vendor, Vendor.objects.defer("secret").in_bulk())
    backfill.stage = Stage.COUNTING
    CountedDomain.objects.filter(backfill=backfill, backfill__stage=Stage.DRAFT).delete()
    Backfill.objects.filter(pk=backfill.pk, stage=Stage.DRAFT).update(
        stage=Stage.COUNTING, size=backfill.size, tally={quotes.route(steps): 0}, cursor="", members_read=0
    )
    wake(READ_LISTS)


def _hand_over(job: Job, stopped: Backfill, heir: Backfill | None) -> bool:
    """What the stopped backfill wanted of the job, its heir pays for. Returns whether the job goes on."""
    if job.onward and job.onward["backfill_id"] == stopped.pk:
        job.onward = heir and job.onward | {"backfill_id": heir.pk, "approval": heir.approval}
    if not (job.backfill_id == stopped.pk and job.is_background and job.state in UNSENT):
        return True
    if heir:
        job.backfill_id, job.approval = heir.pk, heir.approval
    return bool(heir)


def _at_this_page(backfill: Backfill) -> QuerySet[Backfill]:
    """During the call it may have been stopped, or another worker may have done this page."""
    return Backfill.objects.filter(pk=backfill.pk, stage=backfill.stage, cursor=backfill.cursor)


def _turn_page(backfill: Backfill, members: list[str], cursor: str, *, then: Stage, **changes: Any) -> None:
    _at_this_page(backfill).update(
        stage=then if cursor in ("", backfill.cursor) else backfill.stage,
        cursor=cursor,
        error="",
        members_read=F("members_read") + len(members),
        **changes,
    )


@transaction.atomic
def _queue_page(backfill: Backfill, members: list[str], *, cursor: str, now: datetime) -> None:
    store.lock_intake()
    if not _at_this_page(backfill).select_for_update(no_key=True).exists():
        return
    asker: dict[str, Any] = {"is_background": True, "backfill_id": backfill.pk, "approval": backfill.approval}
    asks = [intake.Ask(backfill.vendor, each, Job.Origin.BACKFILL, **asker) for each in members]
    created = {job.pk for job in intake.enqueue_contacts(asks, now=now) if job.created_at == now}
    _turn_page(backfill, members, cursor, then=Stage.READ, jobs_created=F("jobs_created") + len(created))
