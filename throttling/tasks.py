from celery import shared_task
from django.utils import timezone

from throttling import alerts
from throttling.services import triage
from throttling.services.release import loop


@shared_task(name="throttling.release_holds")
def release_holds() -> None:
    loop.release_due()


@shared_task(name="throttling.run_triage")
def run_triage() -> None:
    triage.work_through()


@shared_task(name="throttling.watch_backlogs")
def watch_backlogs() -> None:
    alerts.watch_backlogs(now=timezone.now())
