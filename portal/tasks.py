import logging
from datetime import timedelta

from celery import shared_task
from django.utils import timezone

from core.work.progress import DONE, Progress
from core.work.queues import Queue
from core.work.runner import Slice, work
from portal import account, executions
from portal.client import HubSpotError, is_connected

logger = logging.getLogger(__name__)


@shared_task(name="portal.complete_due")
def complete_due() -> None:
    executions.complete_due()


@work(
    "portal.sync_account",
    label="Checking the HubSpot account",
    queue=Queue.URGENT,
    sweep=timedelta(minutes=1),
    lease=timedelta(minutes=2),
    when=is_connected,
)
def sync_account(time_slice: Slice) -> Progress:
    try:
        account.keep_up(now=timezone.now())
    except HubSpotError as error:
        logger.warning("Could not check the account. %s", error)
    return DONE
