from datetime import timedelta

from django.utils import timezone

from core.work.progress import DONE, Progress
from core.work.queues import Queue
from core.work.runner import Slice, work
from paging import selectors
from paging.services import schedules, worker
from paging.services.files import states
from paging.services.files import worker as files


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


@work(
    states.TASK,
    label="Previewing a file",
    queue=Queue.BULK,
    sweep=timedelta(seconds=10),
    lease=timedelta(minutes=2),  # Outlasts opening the largest workbook.
    subjects=lambda: selectors.due_files(now=timezone.now()).values_list("pk", flat=True),
)
def prepare_files(time_slice: Slice) -> Progress:
    return files.advance(time_slice)
