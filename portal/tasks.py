import logging

from celery import shared_task
from django.utils import timezone

from portal import account, executions
from portal.client import HubSpotError

logger = logging.getLogger(__name__)


@shared_task(name="portal.complete_due")
def complete_due() -> None:
    executions.complete_due()


@shared_task(name="portal.sync_account")
def sync_account() -> None:
    try:
        account.sync_if_stale(now=timezone.now())
    except HubSpotError as error:
        logger.warning("Could not read the account's details. %s", error)
