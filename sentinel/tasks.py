import logging
from datetime import timedelta

from celery import shared_task
from django.utils import timezone

from core import leases
from portal.client import HubSpot, HubSpotError, Lane, is_connected
from sentinel.services import bursts, discovery, polling, turning_off

logger = logging.getLogger(__name__)

SYNC_LEASE = timedelta(minutes=2)


@shared_task(name="sentinel.sync_workflows")
def sync_workflows() -> None:
    if not is_connected():
        return
    with leases.holding("sentinel.sync", lasts=SYNC_LEASE) as lease:
        try:
            if lease:
                # A safety call: it keeps holds from being released into a workflow that is off.
                discovery.sync_workflows(HubSpot(Lane.SAFETY), now=timezone.now())
        except HubSpotError as error:
            logger.warning("Could not read the account's workflows. %s", error)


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
