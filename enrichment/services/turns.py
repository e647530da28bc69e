"""One worker at a time reads contacts, and one writes them."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from dataclasses import replace
from datetime import timedelta
from typing import TypeVar

from core.alerts.kinds import clear_alert, raise_alert
from core.work import leases
from core.work.threads import CallPool
from portal import crm
from portal.client import HubSpot, HubSpotError, Lane, Unavailable, is_connected
from portal.crm.reading import batches

logger = logging.getLogger(__name__)

Item = TypeVar("Item")

BATCHES_AT_ONCE = 4
ROUND_SIZE = BATCHES_AT_ONCE * crm.BATCH_SIZE
LEASE = timedelta(seconds=20)  # Renewed while calls are in flight.
RENEW_SECONDS = 2
SLICE_SECONDS = 10
LONGEST_REST_SECONDS = 30


class Turn:
    def __init__(self, lease: leases.Held, pool: CallPool) -> None:
        self.hubspot = HubSpot(Lane.BULK, patience=5)
        self.has_called = False
        self._lease, self._pool = lease, pool

    def in_batches(
        self, keys: Sequence[str], call: Callable[[Sequence[str]], Mapping[str, Item]]
    ) -> dict[str, Item]:
        self._lease.renew()
        futures = [self._pool.submit(call, batch) for batch in batches(keys)]
        while wait(futures, RENEW_SECONDS).not_done:
            self._lease.renew()
        self.has_called = True
        return {key: item for future in futures for key, item in future.result().items()}

    def read(self, contact_ids: Sequence[str], properties: set[str]) -> dict[str, crm.Record]:
        return self.in_batches(contact_ids, lambda ids: crm.read(self.hubspot, "contacts", ids, properties))


def take(name: str, one_round: Callable[[Turn], bool]) -> bool:
    """Repeat `one_round` while it finds work, for a slice of time. Returns whether work was left."""
    if not is_connected() or not (lease := leases.take(f"enrichment:{name}", lasts=LEASE)):
        return False
    has_more, stop_at = True, time.monotonic() + SLICE_SECONDS
    try:
        with CallPool(BATCHES_AT_ONCE) as pool:
            turn = Turn(lease, pool)
            while has_more and time.monotonic() < stop_at:
                has_more = one_round(turn)
    except leases.LeaseLost:
        return False
    except HubSpotError as error:
        _rest(lease, error)
        return False
    if turn.has_called:
        clear_alert(cause=lease.name)
    lease.release()
    return has_more


def _rest(lease: leases.Held, error: HubSpotError) -> None:
    """Keep the lease for a while, so that no worker calls again at once."""
    logger.warning("Enrichment waits for HubSpot. %s", error)
    seconds = error.wait if isinstance(error, Unavailable) else LONGEST_REST_SECONDS
    replace(lease, lasts=timedelta(seconds=min(seconds, LONGEST_REST_SECONDS))).renew()
    if not isinstance(error, Unavailable):
        raise_alert(
            cause=lease.name,
            title="HubSpot refuses a request that enrichment needs",
            detail=f"{error} Jobs and their results wait, and none is lost.",
            link="/admin/setup/",
        )
