"""What imports report to the overview."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet, Sum
from django.db.models.functions import TruncDay

from core.admin.base import CappedPaginator
from core.periods import DAY, Periods
from core.reports import Chart, Figure, Notice
from core.text import clock
from paging.models import Row, Run, Source
from paging.selectors import rows_url, runs_url

MOST_NOTICES = 3  # Of each kind.
SLOW = timedelta(minutes=10)
CHART_DAYS = 14
CHARTED = ("Created", "Updated", "Rejected")


def notices(*, now: datetime) -> list[Notice]:
    runs = Run.objects.select_related("feed__source").order_by("-pk")
    found = [
        Notice("warning", f"The import of {run.feed} is paused", "Resume or cancel it.", run.url)
        for run in runs.filter(state=Run.State.PAUSED)[:MOST_NOTICES]
    ]
    waiting = runs.filter(state=Run.State.RUNNING, started_at__lt=now - SLOW).exclude(
        read_problem="", write_problem=""
    )
    found += [
        Notice("warning", f"The import of {run.feed} is waiting", run.problem, run.url)
        for run in waiting[:MOST_NOTICES]
    ]
    return found


def figures(*, now: datetime) -> list[Figure]:
    if not Source.objects.exists():
        return []
    live = list(Run.objects.filter(state=Run.State.RUNNING))
    day_ago = now - timedelta(days=1)
    totals = _ended_since(day_ago).aggregate(written=Sum("created", default=0) + Sum("updated", default=0))
    rejected = CappedPaginator(Row.objects.filter(state=Row.State.REJECTED).order_by("pk"), 1).count
    return [
        Figure("Imports running", len(live), runs_url(state__exact=Run.State.RUNNING)),
        Figure(
            "Rows waiting",
            sum(run.pending for run in live),
            rows_url(state__exact=Row.State.PENDING),
            _finish_hint(live, now),
        ),
        Figure(
            "Rows written",
            totals["written"],
            runs_url(finished_at__gte=day_ago),
            "By runs of the last 24 hours",
        ),
        Figure("Rejected rows", str(rejected), rows_url(state__exact=Row.State.REJECTED), "Not yet replayed"),
    ]


def charts(*, now: datetime) -> list[Chart]:
    days = Periods.latest(CHART_DAYS, step=DAY, now=now)
    per_day = _ended_since(days.start).values(day=TruncDay("finished_at"))
    sums: list[Any] = list(per_day.annotate(**{name: Sum(name.lower()) for name in CHARTED}))
    if not sums:
        return []
    series = {name: days.totals((row["day"], row[name]) for row in sums) for name in CHARTED}
    return [Chart("Imported rows per day", days.labels, {**series}, url=runs_url())]


def _ended_since(moment: datetime) -> QuerySet[Run]:
    return Run.objects.filter(finished_at__gte=moment)


def _finish_hint(live: list[Run], now: datetime) -> str:
    """When the rows read so far will be written, at each run's pace up to now."""
    ends = [
        now + (now - run.started_at) * min(run.pending / (run.read - run.pending), 10_000)
        for run in live
        if 0 < run.pending < run.read
    ]
    return f"Written by about {clock.briefly(max(ends), now=now)}" if ends else ""
