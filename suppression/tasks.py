from datetime import timedelta

from celery import shared_task
from django.utils import timezone

from core.work.progress import Progress
from core.work.queues import Queue
from core.work.runner import Slice, work
from portal.client import is_connected
from portal.email_events import reading
from suppression.models import UnreadMerge
from suppression.services import imports, merges, mirror, sync


@work(
    "suppression.sync",
    label="Reading unsubscribes and bounces",
    queue=Queue.BULK,
    sweep=timedelta(minutes=1),
    lease=reading.LEASE,
    when=is_connected,
    subjects=lambda: sync.READERS,
)
def read_events(time_slice: Slice) -> Progress:
    return time_slice.subject.read(time_slice)


@work(
    merges.TASK,
    label="Reading the addresses of merged contacts",
    queue=Queue.BULK,
    sweep=timedelta(minutes=1),
    lease=reading.LEASE,
    when=lambda: is_connected() and UnreadMerge.objects.exists(),
)
def read_merges(time_slice: Slice) -> Progress:
    return merges.read_addresses()


@shared_task(name=mirror.TASK)
def mirror_lists() -> None:
    mirror.mirror_lists(now=timezone.now())


@shared_task(name=imports.TASK)
def import_lists() -> None:
    imports.advance_all(now=timezone.now())
