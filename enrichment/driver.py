"""Keeps one vendor busy: claims calls in batches, makes them on threads, and settles their answers."""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta

from django.conf import settings
from django.db import connection
from django.urls import reverse
from django.utils import timezone

from core import leases
from core.connections import Answer, Client
from core.group_commit import DATABASE_OUTAGE
from core.models import Lease
from core.models.connections import MAX_CONCURRENCY
from core.request_templates import TemplateError
from core.response_rules import Outcome
from core.threads import CallPool
from core.wake import wake
from enrichment import claims, settling
from enrichment.claims import Call
from enrichment.models import Job, Vendor

logger = logging.getLogger(__name__)

# Drivers in different processes split the calls at once, so that one dying takes only its part along.
MOST_DRIVERS = 4
SEAT_LEASE = timedelta(seconds=4)
TICK_SECONDS = 1
SLICE_SECONDS = 10  # A worker that is told to stop waits for no more than this, and its calls in flight.
PATIENCE = timedelta(seconds=6)  # Longer than the gap between sweeps, so one of them is always in time.
LOOK_AGAIN_SECONDS = 0.1
OUTAGE_SECONDS = 60  # How long answers that were paid for are kept in memory while the database is away.

_in_this_process: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)


def drive(*, vendor_id: int, patience: timedelta = PATIENCE) -> None:
    """Make the calls that are due, or will be within `patience`, for a slice of time."""
    with _seat(vendor_id) as seat:
        if not seat or not (vendor := Vendor.objects.filter(pk=vendor_id).first()):
            return
        driver = _Driver(vendor, seat)
        has_more = driver.run(patience)
    if has_more:
        wake("enrichment.drive", vendor_id=vendor_id)
    driver.wind_down()


@contextmanager
def _seat(vendor_id: int) -> Iterator[leases.Held | None]:
    turn = _in_this_process[vendor_id]
    if not turn.acquire(blocking=False):
        yield None
        return
    try:
        seat = leases.take(f"enrichment:drive:{vendor_id}", lasts=SEAT_LEASE, slots=MOST_DRIVERS)
        yield seat
        if seat:
            with suppress(*DATABASE_OUTAGE):  # It runs out by itself, and answers may still be in hand.
                seat.release()
    finally:
        turn.release()


class _Driver:
    def __init__(self, vendor: Vendor, seat: leases.Held) -> None:
        self._seat = seat
        self._vendor, self._client = vendor, Client(vendor)
        self._share = self._fair_share()
        self._pool = CallPool(MAX_CONCURRENCY)
        self._calls: dict[Future[Answer], Call] = {}
        self._tick_at = time.monotonic() + TICK_SECONDS
        self._claimed_at = timezone.now()

    def run(self, patience: timedelta) -> bool:
        """Returns whether work was left."""
        pause, claim_at, stop_at = 0.0, 0.0, time.monotonic() + SLICE_SECONDS
        try:
            while time.monotonic() < stop_at:
                if len(self._calls) < self._share and time.monotonic() >= claim_at:
                    pause = self._start_calls()
                    if not self._calls and self._is_idle(pause, patience):
                        return False
                    claim_at = time.monotonic() + min(pause, LOOK_AGAIN_SECONDS)
                is_full = len(self._calls) >= self._share
                was_busy = self._settle_within(TICK_SECONDS if is_full else claim_at - time.monotonic())
                if was_busy and not self._calls and math.isinf(pause):
                    claim_at = 0  # Only to learn whether this was the end.
                if self._renew_leases():
                    self._refresh()
        except (leases.LeaseLost, *DATABASE_OUTAGE) as error:
            logger.warning("Calls to %s were interrupted: %r", self._vendor, error)
        return True

    def wind_down(self) -> None:
        failures = 0
        with self._pool:
            while self._calls:
                try:
                    self._settle_within(TICK_SECONDS)
                    self._renew_leases()
                except DATABASE_OUTAGE:
                    failures += 1
                    if failures * TICK_SECONDS > OUTAGE_SECONDS:
                        raise
                    connection.close()
                    time.sleep(TICK_SECONDS)

    def _start_calls(self) -> float:
        self._claimed_at = timezone.now()
        claim = claims.claim(vendor=self._vendor, most=self._share - len(self._calls))
        self._calls |= {
            self._pool.submit(make_call, self._client, self._vendor, call): call for call in claim.calls
        }
        return claim.wait

    def _is_idle(self, pause: float, patience: timedelta) -> bool:
        if math.isfinite(pause):
            return pause > patience.total_seconds()
        return not claims.falls_due(self._vendor, since=self._claimed_at, within=patience)

    def _settle_within(self, seconds: float) -> bool:
        """Returns as soon as a call has ended and is recorded."""
        if not self._calls:
            time.sleep(max(seconds, 0))
        done, _ = wait(self._calls, max(seconds, 0), FIRST_COMPLETED)
        if done:
            answers = [(self._calls[future], future.result()) for future in done]
            settling.settle(vendor=self._vendor, answers=answers, now=timezone.now())
            self._calls = {future: call for future, call in self._calls.items() if future not in done}
        return bool(done)

    def _renew_leases(self) -> bool:
        """Once a tick. Returns whether it was time to."""
        if time.monotonic() < self._tick_at:
            return False
        self._tick_at = time.monotonic() + TICK_SECONDS
        for call in self._calls.values():
            # One at a time: this takes no two locks at once, so it cannot deadlock with a batch.
            if call.job.due_at and call.job.due_at < timezone.now() + claims.LEASE * 0.8:
                call.job.due_at = timezone.now() + claims.LEASE
                leases.still_held(Job, [call.job]).update(due_at=call.job.due_at)
        return True

    def _refresh(self) -> None:
        self._seat.renew()
        self._vendor = Vendor.objects.get(pk=self._vendor.pk)
        self._client, self._share = Client(self._vendor), self._fair_share()

    def _fair_share(self) -> int:
        drivers = Lease.objects.filter(name=self._seat.name, expires_at__gt=timezone.now()).count()
        return math.ceil(self._vendor.max_concurrency / max(drivers, 1))


def make_call(client: Client, vendor: Vendor, call: Call) -> Answer:
    job = call.job
    path = reverse("enrichment:callback", args=[job.callback_token]) if vendor.calls_back else ""
    values = job.inputs | {
        "ref": str(job.reference),
        "job_id": job.vendor_job_id,
        "callback_url": path and settings.PUBLIC_URL + path,
    }
    template = vendor.poll if call.phase == "poll" else vendor.submit
    try:
        request = client.build(template, values, may_be_blank={*vendor.inputs, "callback_url", "job_id"})
    except TemplateError as error:
        return Answer(Outcome.FAIL, reason=str(error))
    answer = client.send(request, call.permit, phase=call.phase)
    if answer.reply and (text := client.redact(answer.reply.text)) != answer.reply.text:
        return replace(answer, reply=replace(answer.reply, text=text))
    return answer
