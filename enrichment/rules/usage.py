"""What each vendor was asked and paid, and how much more its budgets allow."""

import math
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, get_args

from enrichment.models import Vendor

PERIOD = timedelta(minutes=15)
# Of every limit and budget. The rest is kept for new leads.
BACKGROUND_SHARE = 0.8

Count = Literal["credits", "calls", "rate_limited", "timeouts", "duplicates", "matches", "misses"]
COUNTS = get_args(Count)


class Spend(NamedTuple):
    today: int
    this_month: int


class UsageCounts:
    """Counts gathered during a transaction, by vendor and period, for `store.count`."""

    def __init__(self) -> None:
        self.by_period: defaultdict[tuple[int, datetime], Counter[Count]] = defaultdict(Counter)

    def add(self, vendor_id: int, name: Count, amount: int = 1, *, at: datetime) -> None:
        self.by_period[vendor_id, period_of(at)][name] += amount


def period_of(moment: datetime) -> datetime:
    hour = moment.replace(minute=0, second=0, microsecond=0)
    return hour + (moment - hour) // PERIOD * PERIOD


def has_budget(vendor: Vendor) -> bool:
    return vendor.daily_budget is not None or vendor.monthly_budget is not None


def affordable_jobs(vendor: Vendor, spent: Spend, *, share: float = 1) -> float:
    """How many more jobs fit in that share of both budgets."""
    budgets = zip((vendor.daily_budget, vendor.monthly_budget), spent, strict=True)
    left = [math.ceil(budget * share) - used for budget, used in budgets if budget is not None]
    return max(min(left) // vendor.credits_per_job, 0) if left else math.inf
