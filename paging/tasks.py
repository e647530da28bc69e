from datetime import timedelta

from django.utils import timezone

from core.work.progress import DONE, Progress
from core.work.queues import Queue
from core.work.runner import Slice, work
from paging import selectors
from paging.services import schedules, worker


@work(
    selectors.ADVANCE_RUNS,
    label="Importing",
    queue=Queue.BULK,
    sweep=timedelta(seconds=5),
    lease=timedelta(seconds=15),  # The thread that renews it makes no outside call.
    subjects=selectors.runs_to_advance,
    side_by_side=True,
)
def advance_runs(time_slice: Slice) -> Progress:
    worker.advance(time_slice)
    return DONE


@work(
    schedules.TASK,
    label="Starting scheduled imports",
    queue=Queue.BULK,
    sweep=timedelta(minutes=1),
    subjects=schedules.due_sources,
)
def start_scheduled(time_slice: Slice) -> Progress:
    schedules.start_scheduled(source_id=time_slice.subject, now=timezone.now())
    return DONE
