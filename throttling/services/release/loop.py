"""Sends completions as fast as the caps and HubSpot's allowance permit."""

import logging
import time
from concurrent.futures import FIRST_COMPLETED, Future, wait
from datetime import timedelta
from math import inf

from django.db import transaction
from django.utils import timezone

from core.connections.limiter import Permit
from core.work import leases
from core.work.threads import CallPool
from core.work.wake import wake
from portal import completions
from portal.client import HubSpot, Lane, is_connected
from throttling.models import Arrival
from throttling.rules.outcomes import State
from throttling.services import counts
from throttling.services.gates import RELEASE_TASK
from throttling.services.release import batches, moves, strikes

logger = logging.getLogger(__name__)

# Longer than the time between sweeps, so that no turn falls between two runs.
LINGER_SECONDS = 3
SLICE_SECONDS = 10
# A call that is not full waits this long for the next: five a second drip smoothly, and spare the allowance.
TICK_SECONDS = 0.2
SHORTEST_WAIT_SECONDS = 0.03
MOST_IN_FLIGHT = 8
# One run at a time keeps the order. Caps do not depend on it, so outlasting this lease does no harm.
RUN_LEASE = "release holds"


def release_due(*, linger: float = LINGER_SECONDS) -> int:
    """Complete what can be completed now or within `linger` seconds. Returns how many HubSpot was told."""
    if not is_connected() or not _has_work():
        return 0
    with leases.holding(RUN_LEASE, lasts=timedelta(seconds=2 * SLICE_SECONDS)) as lease:
        if not lease:
            return 0
        while _unpark():
            lease.renew()
        run = _Run(linger)
        has_more = run.run()
    if run.back_off:
        leases.take(RUN_LEASE, lasts=timedelta(seconds=min(run.back_off, 60)))  # Nobody runs until it lapses.
    elif has_more:
        wake(RELEASE_TASK)
    return run.told


def _has_work() -> bool:
    """One look at the head of each state in `arrival_due`, however many are held."""
    heads = [
        Arrival.objects.unanswered()
        .filter(
            state=state, **({} if state in (State.QUEUED, State.PARKED) else {"due_at__lte": timezone.now()})
        )
        .order_by("due_at")
        .values("pk")[:1]
        for state in State
        if state != State.ALLOWED
    ]
    return bool(heads[0].union(*heads[1:], all=True))


@transaction.atomic
def _unpark() -> bool:
    counts.lock_sending()
    return moves.unpark()


class _Run:
    def __init__(self, linger: float) -> None:
        self.told = 0
        self.back_off = 0.0
        self._linger = linger
        self._hubspot = HubSpot(Lane.COMPLETIONS, patience=2)
        self._in_flight: dict[Future[tuple[completions.Sent, bool]], batches.Batch] = {}
        # It starts with one call and widens with each success, so an outage strands few slots.
        self._width = 1
        self._next_call = time.monotonic()

    def run(self) -> bool:
        """Returns whether it stopped only because its time was up."""
        stop_at = time.monotonic() + SLICE_SECONDS
        with CallPool(MOST_IN_FLIGHT) as pool:
            while not self.back_off and (clock := time.monotonic()) < stop_at:
                next_call = self._next_call
                if len(self._in_flight) >= self._width:
                    self._collect(timeout=None)
                elif clock >= next_call:
                    self._next_call = clock + self._start_call(pool)
                    self._collect(timeout=0)
                elif self._in_flight:
                    self._collect(timeout=min(next_call, stop_at) - clock)
                elif next_call - clock > self._linger:
                    return False
                else:
                    time.sleep(min(next_call, stop_at) - clock)
            while self._in_flight:
                self._collect(timeout=None)
        return True

    def _start_call(self, pool: CallPool) -> float:
        """Returns the seconds until another is worth trying."""
        # The permit comes first, so that no slot is taken for a call that cannot start.
        reservation = self._hubspot.limiter.reserve()
        if not reservation.permits:
            return reservation.wait
        batch = batches.claim()
        if outputs := batch.outputs:
            call = pool.submit(self._send, outputs, reservation.permits[0])
            self._in_flight[call] = batch
        else:
            self._hubspot.limiter.refund(reservation.permits)
        if len(outputs) == batch.size or batch.is_full or batch.is_unsorted:
            return 0
        soonest = min(((chance - batch.now).total_seconds() for chance in batch.chances), default=inf)
        return max(soonest, TICK_SECONDS if outputs else SHORTEST_WAIT_SECONDS)

    def _send(self, outputs: dict[str, dict[str, str]], permit: Permit) -> tuple[completions.Sent, bool]:
        """Also returns whether the call failed although HubSpot is up."""
        sent = completions.send(self._hubspot, outputs, permit=permit)
        return sent, bool(sent.unknown and sent.wait) and strikes.is_hubspot_up(self._hubspot)

    def _collect(self, *, timeout: float | None) -> None:
        for call in wait(self._in_flight, timeout, FIRST_COMPLETED).done:
            batch, (sent, earns_strike) = self._in_flight.pop(call), call.result()
            batches.settle(batch, sent, earns_strike=earns_strike)
            self.told += len(sent.accepted | sent.refused)
            if batch.size == completions.BATCH_SIZE:  # Or a later call would overtake the next suspect one.
                self._width = min(self._width + 1, MOST_IN_FLIGHT)
            if sent.unknown or sent.not_sent:
                logger.warning("Some held contacts will be completed again. %s", sent.reason)
                self._width, self._next_call = 1, time.monotonic() + TICK_SECONDS
                if not earns_strike:
                    self.back_off = max(self.back_off, sent.wait, TICK_SECONDS)
