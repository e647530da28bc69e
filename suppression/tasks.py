from celery import shared_task
from django.utils import timezone

from suppression.services import imports, mirror, sync


@shared_task(name=sync.TASK)
def sync_suppression() -> None:
    sync.sync(now=timezone.now())


@shared_task(name=mirror.TASK)
def mirror_lists() -> None:
    mirror.mirror_lists(now=timezone.now())


@shared_task(name=imports.TASK)
def import_lists() -> None:
    imports.advance_all(now=timezone.now())
