"""What imports report to the overview."""

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from typing import Any

from django.db.models import QuerySet, Sum
from django.db.models.functions import TruncDate
from django.utils import timezone

from core.admin.base import CappedPaginator
from core.reports import Chart, Figure, Notice
from paging.models import Row, Run, Source
from paging.selectors import feeds_with_last_run, rows_url, runs_url

MOST_NOTICES = 3  # Of each kind.
SLOW = timedelta(minutes=10)
CHART_DAYS = 14
CHARTED = ("Created", "Updated", "Rejected")


def notices(*, now: datetime) -> list[Notice]:
    runs = Run.objects.select_related("feed__source").order_by("-pk")
    last_runs = feeds_with_last_run().order_by().values("last_run")
    failed = runs.filter(state=Run.State.FAILED, pk__in=last_runs)[:MOST_NOTICES]
    found = [Notice("danger", f"The import of {run.feed} failed", run.error, run.url) for run in failed]
    found += [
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
    today = timezone.localtime(now).replace(hour=0, minute=0, second=0, microsecond=0)
    days = [today - timedelta(days=back) for back in reversed(range(CHART_DAYS))]
    per_day = _ended_since(days[0]).values(day=TruncDate("finished_at"))
    sums = per_day.annotate(**{name: Sum(name.lower()) for name in CHARTED})
    totals: dict[date, Mapping[str, Any]] = {row["day"]: row for row in sums}
    if not totals:
        return []
    series = {name: [totals.get(day.date(), {}).get(name, 0) for day in days] for name in CHARTED}
    return [Chart("Imported rows per day", [f"{day:%-d %b}" for day in days], {**series}, url=runs_url())]


def _ended_since(moment: datetime) -> QuerySet[Run]:
    return Run.objects.filter(finished_at__gte=moment)


def _finish_hint(live: list[Run], now: datetime) -> str:
    """When the rows read so far will be written, at each run's pace up to now."""
    ends = [
        now + (now - run.started_at) * min(run.pending / (run.read - run.pending), 10_000)
        for run in live
        if 0 < run.pending < run.read
    ]
    return f"Written by about {timezone.localtime(max(ends)):%a %H:%M}" if ends else ""
