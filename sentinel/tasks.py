from celery import shared_task
from django.utils import timezone

from portal.client import is_connected
from sentinel.services import bursts, discovery, polling, turning_off


@shared_task(name="sentinel.sync_workflows")
def sync_workflows() -> None:
    if is_connected():
        discovery.sync_workflows(now=timezone.now())


@shared_task(name="sentinel.poll_totals")
def poll_totals() -> None:
    if is_connected():
        polling.poll_if_due(now=timezone.now())


@shared_task(name="sentinel.turn_off")
def turn_off() -> None:
    turning_off.run_due()


@shared_task(name="sentinel.clear_bursts")
def clear_bursts() -> None:
    bursts.clear_finished(now=timezone.now())
