"""Decides which calls to a vendor may start now. Every limit is checked under the vendor's lock."""

import math
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from core.limiter import Limiter, Permit
from core.response_rules import Phase
from enrichment import health, store, usage
from enrichment.models import Job, Pause, State, Vendor
from enrichment.models.jobs import CALLABLE, OPEN

# Renewed while the call lasts, so only a dead or stalled worker lets it run out.
LEASE = timedelta(seconds=10)
# Of every limit and budget. The rest is kept for new leads.
BACKGROUND_SHARE = 0.8
# Nothing announces that another worker's call, or a job at the vendor, has ended.
CROWDED_WAIT = 0.02
FULL_WAIT = 0.1


@dataclass(frozen=True, slots=True)
class Call:
    job: Job  # As it was claimed.
    state: str  # The job's state before that.
    permit: Permit
    is_probe: bool

    @property
    def phase(self) -> Phase:
        return "poll" if self.state == State.WAITING else "submit"


@dataclass
class Claim:
    calls: list[Call] = field(default_factory=list)
    wait: float = math.inf  # Seconds until another claim may get more.


@transaction.atomic
def claim(*, vendor: Vendor, most: int) -> Claim:
    """Lease up to `most` calls, each with its permit. A new purchase is charged to the budget here."""
    health.lock(vendor)
    now = timezone.now()  # Not before the lock: a charge must be dated in the day that it was checked for.
    if vendor.pause in (Pause.BY_HAND, Pause.BAD_KEY):
        return Claim()
    if vendor.is_down and vendor.probe_at and vendor.probe_at > now:
        return Claim(wait=(vendor.probe_at - now).total_seconds())
    claimer = _Claimer(vendor, most, now)
    for is_background in (False, True):
        if not claimer.take(is_background=is_background):
            break
    return claimer.finish()


def falls_due(vendor: Vendor, *, since: datetime, within: timedelta) -> bool:
    return _callable(vendor).filter(due_at__range=(since, since + within)).exists()


def _callable(vendor: Vendor) -> QuerySet[Job]:
    return Job.objects.filter(vendor=vendor, state__in=CALLABLE, lease_token=None)


class _Claimer:
    def __init__(self, vendor: Vendor, most: int, now: datetime) -> None:
        jobs = Job.objects.filter(vendor=vendor)
        self.vendor, self.most, self.now = vendor, most, now
        self.in_flight = jobs.filter(lease_token__isnull=False, due_at__gt=now).count()
        self.open_jobs = jobs.filter(state__in=OPEN).count() if vendor.max_open_jobs else 0
        self.spent = usage.spend(vendor, now=now) if usage.has_budget(vendor) else usage.Spend(0, 0)
        self.bought = 0
        self.claim = Claim()

    def take(self, *, is_background: bool) -> bool:
        """Claim from new leads or from background work. Returns whether any room is left over."""
        vendor, calls = self.vendor, self.claim.calls
        share = BACKGROUND_SHARE if is_background else 1
        at_once = 1 if vendor.is_down else _part(vendor.max_concurrency, share)
        room = min(self.most, at_once - self.in_flight) - len(calls)
        if room <= 0:
            self._wait(FULL_WAIT if is_background or vendor.is_down else CROWDED_WAIT)
            return False
        jobs = self._due(is_background, room, self._purchases_allowed(share))
        permits = self._reserve(len(jobs), share)
        calls += [
            Call(job, job.state, permit, vendor.is_down) for job, permit in zip(jobs, permits, strict=False)
        ]
        self.bought = sum(call.state == State.QUEUED for call in calls)
        if len(permits) == room:
            self._wait(0)
        return len(permits) == len(jobs) < room

    def finish(self) -> Claim:
        token, tally = uuid4(), usage.Tally()
        for call in self.claim.calls:
            self._lease(call, token)
        store.save(
            [call.job for call in self.claim.calls],
            only=["state", "lease_token", "due_at", "submitted_at", "credits"],
        )
        if self.bought:
            tally.add(self.vendor.pk, "credits", self.bought * self.vendor.credits_per_job, at=self.now)
            tally.save()
        return self.claim

    def _purchases_allowed(self, share: float) -> float:
        vendor = self.vendor
        allowed = usage.affordable_jobs(vendor, self.spent, share=share) - self.bought
        if vendor.max_open_jobs and allowed > 0:
            allowed = min(allowed, _part(vendor.max_open_jobs, share) - self.open_jobs - self.bought)
            if allowed < self.most:
                self._wait(FULL_WAIT)
        return allowed

    def _due(self, is_background: bool, room: int, purchases: float) -> list[Job]:
        if self.vendor.pause == Pause.NO_CREDITS:
            last = State.WAITING
        else:
            last = State.QUEUED if purchases > 0 else State.RESENDING
        due = _callable(self.vendor).filter(
            is_background=is_background, state__gte=last, due_at__lte=self.now
        )
        # Probes take turns, so that a few jobs that always fail cannot keep the breaker open.
        due = due.order_by("due_at") if self.vendor.is_down else due.order_by("-state", "due_at")
        jobs = list(due.select_for_update(skip_locked=True)[:room])
        paid_for = sum(job.state != State.QUEUED for job in jobs)
        return jobs[: int(min(paid_for + max(purchases, 0), room))]

    def _reserve(self, wanted: int, share: float) -> list[Permit]:
        limiter = Limiter(f"vendor:{self.vendor.key}", self.vendor.limits, share=share)
        permits: list[Permit] = []
        while len(permits) < wanted:
            reservation = limiter.reserve(wanted - len(permits))
            if not reservation.permits:
                self._wait(reservation.wait)
                break
            permits += reservation.permits
        return permits

    def _lease(self, call: Call, token: UUID) -> None:
        job = call.job
        job.lease_token, job.due_at = token, self.now + LEASE
        if call.state == State.QUEUED:
            job.submitted_at, job.credits = self.now, self.vendor.credits_per_job
        if call.phase == "submit":
            job.state = State.SUBMITTING

    def _wait(self, seconds: float) -> None:
        self.claim.wait = min(self.claim.wait, seconds)


def _part(limit: int, share: float) -> int:
    return max(int(limit * share), 1)
