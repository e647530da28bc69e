from celery import shared_task
from django.utils import timezone

from console import retention
from console.events import dispatch


@shared_task(name="console.dispatch_events")
def dispatch_events() -> None:
    dispatch.dispatch_due()


@shared_task(name="console.prune")
def prune() -> None:
    retention.prune(now=timezone.now())
