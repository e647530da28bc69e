"""Queues the members of a HubSpot list behind new leads."""

import logging
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from core.connections import paths
from core.work import leases
from core.work.wake import wake
from enrichment.models import Backfill, Job, Vendor
from enrichment.services import intake, replay
from portal.client import LONGEST_CALL, Api, HubSpot, HubSpotError, Lane, Rejected, Unavailable

logger = logging.getLogger(__name__)

Stage = Backfill.Stage
PAGE_SIZE = 250
CONTACTS = "0-1"
PATIENCE_SECONDS = 5
LEASE = LONGEST_CALL + timedelta(seconds=2 * PATIENCE_SECONDS)
PAGES_IN_A_SLICE = 20


class UnusableList(Exception):
    """The text is fit to show to an operator."""


def draft(*, vendor: Vendor, list_id: str, now: datetime) -> Backfill:
    """Look the list up, so that its size and cost can be seen before it starts. Raises UnusableList."""
    try:
        found = HubSpot(Lane.COMPLETIONS, patience=PATIENCE_SECONDS).get(Api.LISTS.path(list_id))
    except HubSpotError as error:
        reason = f"HubSpot has no list with the id {list_id}." if error.status == 404 else str(error)
        raise UnusableList(reason) from error
    name = str(paths.pick("list.name", found) or list_id)
    if paths.pick("list.objectTypeId", found) != CONTACTS:
        raise UnusableList(f"“{name}” is not a list of contacts.")
    size = paths.pick("to_number(list.size || list.additionalProperties.hs_list_size)", found)
    return Backfill.objects.create(
        vendor=vendor, list_id=list_id, list_name=name, size=int(size or 0), created_at=now
    )


def start(*, backfill: Backfill, now: datetime) -> None:
    Backfill.objects.filter(pk=backfill.pk, stage=Stage.DRAFT).update(stage=Stage.READING, due_at=now)
    wake("enrichment.read_lists")


def stop(*, backfill: Backfill, now: datetime) -> int:
    """Returns how many of its jobs were cancelled. One that a workflow has asked for since goes on."""
    Backfill.objects.filter(pk=backfill.pk).update(stage=Stage.STOPPED, due_at=None, lease_token=None)
    return replay.cancel(jobs=backfill.jobs.filter(is_background=True), now=now)


def read_lists() -> bool:
    """Work for a slice of time. Returns whether pages were left for the next."""
    for _ in range(PAGES_IN_A_SLICE):
        due = leases.claim(
            Backfill.objects.select_related("vendor"), now=timezone.now(), lasts=LEASE, limit=1
        )
        if not due:
            return False
        _read_page(due[0])
    return True


def _read_page(backfill: Backfill) -> None:
    ours, hubspot = leases.still_held(Backfill, [backfill]), HubSpot(Lane.BULK, patience=PATIENCE_SECONDS)
    path = Api.LISTS.path(backfill.list_id, "memberships")
    try:
        page = hubspot.get(path, limit=PAGE_SIZE, after=backfill.cursor or None)
    except Rejected as rejection:
        logger.warning("A backfill failed. %s", rejection, extra={"backfill_id": backfill.pk})
        ours.update(stage=Stage.FAILED, error=str(rejection), due_at=None)
    except Unavailable as outage:
        ours.update(error=str(outage), due_at=timezone.now() + timedelta(seconds=outage.wait))
    else:
        _queue_page(backfill, page, now=timezone.now())


@transaction.atomic
def _queue_page(backfill: Backfill, page: Any, *, now: datetime) -> None:
    ours = leases.still_held(Backfill, [backfill])
    if not ours.select_for_update().exists():
        return
    members = [str(each) for each in paths.pick("results[].recordId", page) or []]
    asks = [
        intake.Ask(backfill.vendor, each, Job.Origin.BACKFILL, is_background=True, backfill=backfill)
        for each in members
    ]
    jobs = intake.enqueue_contacts(asks, now=now)
    cursor = str(paths.pick("paging.next.after", page) or "")
    has_more = cursor not in ("", backfill.cursor)
    ours.update(
        stage=Stage.READING if has_more else Stage.READ,
        due_at=now if has_more else None,
        cursor=cursor,
        error="",
        members_read=F("members_read") + len(members),
        jobs_created=F("jobs_created") + len({job.pk for job in jobs if job.created_at == now}),
    )
