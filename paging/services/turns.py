"""A worker's hold on a run, for a few seconds at a time."""

from collections import Counter
from collections.abc import Collection, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from core.db.locks import Lock, lock
from core.work import leases
from core.work.threads import CallPool
from paging.models import Run
from portal.client import HubSpot, Lane

# The thread that renews the lease makes no outside call, so the lease need not outlast one.
LEASE = timedelta(seconds=15)
RENEW_SECONDS = 1.0
TURN = timedelta(seconds=10)  # Short, so that a worker can stop and an edit of the source takes effect.
MAX_RUNS_AT_ONCE = 4  # Leaves most of the bulk worker's threads to other features.
MAX_BATCHES_IN_FLIGHT = 8


def due_runs(now: datetime) -> QuerySet[Run]:
    still_stopping = Run.objects.filter(
        state=Run.State.STOPPING, feed=OuterRef("feed"), pk__lt=OuterRef("pk")
    )
    return Run.objects.filter(~Exists(still_stopping), due_at__lte=now).exclude(state=Run.State.PAUSED)


def working_runs(now: datetime) -> QuerySet[Run]:
    return Run.objects.filter(due_at__gt=now, lease_token__isnull=False)


@transaction.atomic
def claim(*, work: QuerySet[Run], now: datetime) -> Run | None:
    """The oldest due run that has room. A run makes one call at a time to its source."""
    lock(Lock.RUN_CLAIMS)
    calls = Counter(working_runs(now).values_list("feed__source", "feed__source__max_concurrency"))
    if calls.total() >= MAX_RUNS_AT_ONCE:
        return None
    full = [source for (source, most), count in calls.items() if count >= most]
    work = work.exclude(feed__source__in=full).select_related("feed__source").order_by("pk")
    return next(iter(leases.claim(work, now=now, lasts=LEASE, limit=1)), None)


class Turn:
    """One thread does all of the turn's database work, and `calls` make its requests to HubSpot."""

    def __init__(self, run: Run, calls: CallPool) -> None:
        self.run = run  # As of the last `locked` block.
        self.calls = calls
        self.hubspot = HubSpot(Lane.BULK)
        self.ends_at = timezone.now() + TURN
        self._held = leases.still_held(Run, [run])

    @property
    def goes_on(self) -> bool:
        """Whether to start more calls."""
        return self.run.state == Run.State.RUNNING and timezone.now() < self.ends_at

    @contextmanager
    def locked(self) -> Iterator[Run]:
        """The run as it is now, saved with a renewed lease when the block ends. Raises LeaseLost."""
        with transaction.atomic():
            try:
                run = self._held.select_for_update(no_key=True).get()
            except Run.DoesNotExist as error:
                raise leases.LeaseLost(self.run.pk) from error
            run.feed = self.run.feed
            yield run
            if run.lease_token:
                run.due_at = timezone.now() + LEASE
            run.save()
        self.run = run

    def wait_for_all(self, calls: Collection[Future[Any]]) -> None:
        while wait(calls, timeout=RENEW_SECONDS).not_done:
            with self.locked():
                pass
