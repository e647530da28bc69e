"""Judging a workflow by readings of its running enrollment total."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import models

from core.text.rates import Rate

ALLOWANCE_SHARE = 0.1  # The most of HubSpot's API allowance that polling may take.
# Half of beat's period: a poll that is nearly due goes now, not a whole period late.
EARLY = timedelta(seconds=2.5)


class Unknown(models.TextChoices):
    """Why a poll says nothing about a workflow's rate. None of these means zero."""

    FIRST_POLL = "first_poll", "there is no earlier total to compare with yet"
    RESET = "reset", "HubSpot's total went down"
    NO_TOTAL = "no_total", "HubSpot gives no total"
    FAILED = "failed", "the last poll failed"
    WITHDRAWN = "withdrawn", "HubSpot has withdrawn its API for enrollment totals"


class Rise(NamedTuple):
    started_at: datetime
    ended_at: datetime
    enrolled: int


def shortest_interval(allowance: Rate) -> timedelta:
    return allowance.window / (allowance.count * ALLOWANCE_SHARE)


def is_due(*, last: datetime | None, interval: timedelta, now: datetime) -> bool:
    return last is None or now - last >= interval - EARLY


def compare_totals(*, previous: int | None, current: int | None) -> int | Unknown:
    """Return how many enrolled between two readings, or why that cannot be told."""
    if current is None:
        return Unknown.NO_TOTAL
    if previous is None:
        return Unknown.FIRST_POLL
    return current - previous if current >= previous else Unknown.RESET


def enrolled_within(rises: Iterable[Rise], *, window: timedelta, now: datetime) -> int:
    """Estimate the last window's enrollments, spreading each rise over the time it really took.

    So 600 enrollments found after half an hour without a reading are 100 in five minutes.
    """
    since = now - window
    total = 0.0
    for started_at, ended_at, enrolled in rises:
        if started_at >= since:
            total += enrolled
        elif ended_at > since:
            total += enrolled * ((ended_at - since) / (ended_at - started_at))
    return round(total)


def spread_over_minutes(rise: Rise) -> dict[datetime, int]:
    """Share a rise among the minutes it spans, so that a gap in polling draws no false peak."""
    minutes = max(1, round((rise.ended_at - rise.started_at) / timedelta(minutes=1)))
    last = rise.ended_at.replace(second=0, microsecond=0)
    shares = {
        last - timedelta(minutes=back): (rise.enrolled + minutes - 1 - back) // minutes
        for back in range(minutes)
    }
    return {minute: share for minute, share in shares.items() if share}
