from celery import shared_task

from core.alerts import delivery
from core.models import Heartbeat


@shared_task(name="core.deliver_alerts")
def deliver_alerts() -> None:
    delivery.deliver_due()


@shared_task(name="core.heartbeat")
def heartbeat(*, name: str) -> None:
    """Sent by beat down each queue, so a fresh heartbeat shows that beat, Redis and that worker all work."""
    Heartbeat.touch(name)
