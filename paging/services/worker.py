"""Gives a due run one turn: read and write, then associate, then end it or hand it back."""

import logging
from contextlib import suppress
from datetime import datetime

from django.utils import timezone

from core.db.group_commit import DATABASE_OUTAGE
from core.work.leases import LeaseLost
from core.work.threads import CallPool
from core.work.wake import wake
from paging.models import Run
from paging.services import linking, outbox, runs, staging
from paging.services.pipeline import Pipeline, next_due
from paging.services.turns import MAX_BATCHES_IN_FLIGHT, Turn, claim, due_runs

logger = logging.getLogger(__name__)

MAX_FAULTS = 3  # Of our own, in a row. Without a limit, a run would meet the same one for ever.


def advance(*, run_id: int | None = None) -> bool:
    """Work on the oldest due run, or on the one due in that run's feed. Returns whether there was one."""
    now = timezone.now()
    work = due_runs(now) if run_id is None else due_runs(now).filter(feed__runs=run_id)
    run = claim(work=work, now=now) if work.exists() else None
    if run is None:
        return False
    if due_runs(now).exists():
        wake(runs.SWEEP)
    with CallPool(1) as fetcher, CallPool(MAX_BATCHES_IN_FLIGHT) as calls, suppress(LeaseLost):
        turn = Turn(run, calls)
        try:
            _work(turn, fetcher)
        except (LeaseLost, *DATABASE_OUTAGE):
            raise
        except Exception:
            logger.exception("A turn of an import failed unexpectedly.", extra={"run_id": run.pk})
            _hand_back(turn, faults=run.faults + 1)
        else:
            _hand_back(turn, faults=0)
    wake(runs.SWEEP)
    return True


def _work(turn: Turn, fetcher: CallPool) -> None:
    if turn.goes_on and turn.run.signature != turn.run.feed.source.signature:
        with turn.locked() as run:
            staging.follow_edit(run=run)
    Pipeline(turn, fetcher).flow()
    while turn.goes_on and not next_due(turn.run) and (link := linking.next_link(turn.run)):
        if turn.run.write_at and turn.run.write_at > timezone.now():
            break
        linking.link_some(turn, link)


def _hand_back(turn: Turn, *, faults: int) -> None:
    while turn.run.state == Run.State.STOPPING and turn.run.pending and timezone.now() < turn.ends_at:
        with turn.locked() as run:
            outbox.give_up_some(run=run)
    with turn.locked() as run:
        run.faults, now = faults, timezone.now()
        if faults >= MAX_FAULTS:
            runs.abort(run=run, error="Spillway met an internal error. The worker's log has the details.")
        if due_at := _due_again(run, now):
            run.due_at, run.lease_token = max(due_at, now), None
        else:
            runs.finish(run=run, now=now)


def _due_again(run: Run, now: datetime) -> datetime | None:
    """Asked under the run's lock, so that a trigger that has just joined gets its association first."""
    if run.state == Run.State.STOPPING:
        return now if run.pending else None
    if due_at := next_due(run):
        return due_at
    return (run.write_at or now) if linking.next_link(run) else None
