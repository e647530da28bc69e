"""Keeps one vendor busy: claims calls in batches, makes them on threads, and settles their answers."""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta

from django.db import connection
from django.utils import timezone

from core.connections.client import Answer, Client
from core.connections.request_templates import TemplateError
from core.connections.response_rules import Outcome
from core.db.group_commit import DATABASE_OUTAGE
from core.models import Lease
from core.models.connections import MAX_CONCURRENCY
from core.work import leases
from core.work.threads import CallPool
from core.work.wake import wake
from enrichment import links
from enrichment.models import Job, Vendor
from enrichment.rules.answers import Call
from enrichment.services import claims, settling

logger = logging.getLogger(__name__)

# Drivers in different processes split the calls at once, so that one dying takes only its part along.
MOST_DRIVERS = 4
SEAT_LEASE = timedelta(seconds=4)
TICK_SECONDS = 1
SLICE_SECONDS = 10  # A worker that is told to stop waits for no more than this, and its calls in flight.
HANDOVER_SECONDS = 0.5  # It keeps calling until the next slice has had time to start.
PATIENCE = timedelta(seconds=6)  # Longer than the gap between sweeps, so one of them is always in time.
LOOK_AGAIN_SECONDS = 0.1
RENEW_AFTER = timedelta(seconds=2)
MOST_OUTAGE_TICKS = 60  # How long answers that were paid for are kept in memory while the database is away.
# After a stall this long, the permit's place in the rate window may have been given to another call.
STALE_PERMIT_SECONDS = 0.25

_in_this_process: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)


def drive(*, vendor_id: int, patience: timedelta = PATIENCE) -> None:
    """Make the calls that are due, or will be within `patience`, for a slice of time."""
    with ExitStack() as at_the_end:
        with _seat(vendor_id) as seat:
            if not seat or not (vendor := Vendor.objects.filter(pk=vendor_id).first()):
                return
            driver = _Driver(vendor, patience)
            at_the_end.callback(driver.wind_down)  # Whatever goes wrong, the calls in flight are paid for.
            has_more = driver.run(SLICE_SECONDS, seat=seat)
        if has_more:
            wake("enrichment.drive", vendor_id=vendor_id)
            driver.run(HANDOVER_SECONDS)


def _seat_name(vendor_id: int) -> str:
    return f"enrichment:drive:{vendor_id}"


@contextmanager
def _seat(vendor_id: int) -> Iterator[leases.Held | None]:
    turn = _in_this_process[vendor_id]
    if not turn.acquire(blocking=False):
        yield None
        return
    try:
        seat = leases.take(_seat_name(vendor_id), lasts=SEAT_LEASE, slots=MOST_DRIVERS)
        yield seat
        if seat:
            with suppress(*DATABASE_OUTAGE):  # It runs out by itself, and answers may still be in hand.
                seat.release()
    finally:
        turn.release()


class _Driver:
    def __init__(self, vendor: Vendor, patience: timedelta) -> None:
        self._patience = patience
        self._adopt(vendor)
        self._pool = CallPool(MAX_CONCURRENCY)
        self._calls: dict[Future[Answer], Call] = {}

    def run(self, seconds: float, *, seat: leases.Held | None = None) -> bool:
        """Returns whether work was left."""
        stop_at = time.monotonic() + seconds
        try:
            while time.monotonic() < stop_at:
                claimed_at, pause = timezone.now(), self._start_calls()
                if not self._calls and self._is_idle(pause, claimed_at):
                    return False
                self._wait(min(pause, LOOK_AGAIN_SECONDS))
                self._settle()
                if seat and time.monotonic() >= self._tick_at:
                    self._renew_leases()
                    seat.renew()
                    self._adopt(Vendor.objects.get(pk=self._vendor.pk))
        except (leases.LeaseLost, *DATABASE_OUTAGE) as error:
            logger.warning("Calls to %s were interrupted: %r", self._vendor, error)
        return True

    def wind_down(self) -> None:
        """See the calls in flight to their end."""
        failures = 0
        with self._pool:
            while self._calls:
                try:
                    wait(self._calls, TICK_SECONDS, FIRST_COMPLETED)
                    self._settle()
                    self._renew_leases()
                except DATABASE_OUTAGE:
                    if (failures := failures + 1) > MOST_OUTAGE_TICKS:
                        raise
                    connection.close()
                    time.sleep(TICK_SECONDS)

    def _adopt(self, vendor: Vendor) -> None:
        drivers = Lease.objects.filter(name=_seat_name(vendor.pk), expires_at__gt=timezone.now()).count()
        self._vendor, self._client = vendor, Client(vendor)
        self._share = math.ceil(vendor.max_concurrency / max(drivers, 1))
        self._tick_at = time.monotonic() + TICK_SECONDS

    def _start_calls(self) -> float:
        """Returns the seconds until more may start."""
        if (room := self._share - len(self._calls)) <= 0:
            return 0
        claim = claims.claim(vendor=self._vendor, most=room)
        for call in claim.calls:
            self._calls[self._pool.submit(make_call, self._client, self._vendor, call)] = call
        return claim.wait

    def _is_idle(self, pause: float, claimed_at: datetime) -> bool:
        if math.isfinite(pause):
            return pause > self._patience.total_seconds()
        return not claims.falls_due(self._vendor, since=claimed_at, within=self._patience)

    def _wait(self, pause: float) -> None:
        """Answers that come during a pause are settled together after it."""
        if len(self._calls) >= self._share:
            wait(self._calls, TICK_SECONDS, FIRST_COMPLETED)
        elif self._calls:
            wait(self._calls, pause)
        else:
            time.sleep(pause)

    def _settle(self) -> None:
        if done := [future for future in self._calls if future.done()]:
            answers = [(self._calls[future], future.result()) for future in done]
            settling.settle(vendor=self._vendor, answers=answers, now=timezone.now())
            for future in done:
                del self._calls[future]

    def _renew_leases(self) -> None:
        renewed_until = timezone.now() + claims.LEASE
        # One at a time: with no two locks held at once, this cannot deadlock with a batch.
        for job in (call.job for call in self._calls.values()):
            if job.due_at and renewed_until - job.due_at > RENEW_AFTER:
                leases.still_held(Job, [job]).update(due_at=renewed_until)
                job.due_at = renewed_until


def make_call(client: Client, vendor: Vendor, call: Call) -> Answer:
    job = call.job
    values = job.inputs | {
        "ref": str(job.reference),
        "job_id": job.vendor_job_id,
        "callback_url": links.callback(job) if vendor.calls_back else "",
    }
    template = vendor.poll if call.phase == "poll" else vendor.submit
    try:
        request = client.build(template, values, may_be_blank={*vendor.inputs, "callback_url", "job_id"})
    except TemplateError as error:
        return Answer(Outcome.FAIL, reason=str(error))
    if time.monotonic() - call.permit.granted_at < STALE_PERMIT_SECONDS:
        answer = client.send(request, call.permit, phase=call.phase)
    else:
        client.limiter.refund([call.permit])
        answer = client.call(request, phase=call.phase, patience=TICK_SECONDS)
    if answer.reply and (text := client.redact(answer.reply.text)) != answer.reply.text:
        return replace(answer, reply=replace(answer.reply, text=text))
    return answer
