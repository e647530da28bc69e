from celery import shared_task
from django.utils import timezone

from core.work.wake import wake
from enrichment.services import backfills, driver, reading, writing
from enrichment.services.sweep import find_work


@shared_task(name="enrichment.sweep")
def sweep() -> None:
    find_work(now=timezone.now())


@shared_task(name="enrichment.drive")
def drive(*, vendor_id: int) -> None:
    driver.drive(vendor_id=vendor_id)


@shared_task(name="enrichment.read_contacts")
def read_contacts() -> None:
    if reading.read_contacts():
        wake("enrichment.read_contacts")


@shared_task(name="enrichment.write_results")
def write_results() -> None:
    if writing.write_results():
        wake("enrichment.write_results")


@shared_task(name="enrichment.read_lists")
def read_lists() -> None:
    if backfills.read_lists():
        wake("enrichment.read_lists")
