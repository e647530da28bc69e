"""Counts what each vendor was asked and paid, and holds it to its budgets."""

import math
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, get_args

from django.db import connection
from django.db.models import Q, Sum

from enrichment.models import Usage, Vendor
from portal.models import Account

PERIOD = timedelta(minutes=15)

Count = Literal["credits", "calls", "rate_limited", "timeouts", "duplicates", "matches", "misses"]
COUNTS = get_args(Count)

_ADD_COUNTS = f"""
    INSERT INTO enrichment_usage AS usage (vendor_id, period, {", ".join(COUNTS)})
    VALUES (%s, %s{", %s" * len(COUNTS)})
    ON CONFLICT (vendor_id, period)
    DO UPDATE SET {", ".join(f"{name} = usage.{name} + excluded.{name}" for name in COUNTS)}
"""


class Spend(NamedTuple):
    today: int
    this_month: int


class Tally:
    """Counts gathered during a transaction. Save it last, because every worker updates the same rows."""

    def __init__(self) -> None:
        self._counts: defaultdict[tuple[int, datetime], Counter[Count]] = defaultdict(Counter)

    def add(self, vendor_id: int, name: Count, amount: int = 1, *, at: datetime) -> None:
        self._counts[vendor_id, period_of(at)][name] += amount

    def save(self) -> None:
        with connection.cursor() as cursor:
            for (vendor_id, period), counts in sorted(self._counts.items()):
                cursor.execute(_ADD_COUNTS, [vendor_id, period, *(counts[name] for name in COUNTS)])


def period_of(moment: datetime) -> datetime:
    return (
        moment
        - timedelta(minutes=moment.minute, seconds=moment.second, microseconds=moment.microsecond) % PERIOD
    )


def day_and_month(now: datetime) -> tuple[datetime, datetime]:
    """When each began, in the account's time zone."""
    day = now.astimezone(Account.load().zone).replace(hour=0, minute=0, second=0, microsecond=0)
    return day, day.replace(day=1)


def spend(vendor: Vendor, *, now: datetime) -> Spend:
    day, month = day_and_month(now)
    sums = Usage.objects.filter(vendor=vendor, period__gte=month).aggregate(
        today=Sum("credits", filter=Q(period__gte=day), default=0), this_month=Sum("credits", default=0)
    )
    return Spend(**sums)


def has_budget(vendor: Vendor) -> bool:
    return vendor.daily_budget is not None or vendor.monthly_budget is not None


def affordable_jobs(vendor: Vendor, spent: Spend, *, share: float = 1) -> float:
    """How many more jobs fit in that share of both budgets."""
    budgets = zip((vendor.daily_budget, vendor.monthly_budget), spent, strict=True)
    left = [math.ceil(budget * share) - used for budget, used in budgets if budget is not None]
    return max(min(left) // vendor.credits_per_job, 0) if left else math.inf


def is_spent(vendor: Vendor, *, now: datetime) -> bool:
    return has_budget(vendor) and not affordable_jobs(vendor, spend(vendor, now=now))
