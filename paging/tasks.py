from celery import shared_task
from django.utils import timezone

from paging.services import runs, schedules, worker


@shared_task(name=runs.SWEEP)
def sweep() -> None:
    worker.advance()


@shared_task(name=schedules.TASK)
def start_scheduled() -> None:
    schedules.start_scheduled(now=timezone.now())
