"""Bursts that only alert: enrich calls, import calls and property changes."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from django.db import transaction

from core.alerts.kinds import clear_alert, raise_alert
from core.text.rates import Rate
from sentinel.models import RunningCount, SentinelPolicy, WatchedWorkflow
from sentinel.rules.thresholds import DEFAULT_THRESHOLD, Limit
from sentinel.selectors.counts import counted_since
from sentinel.services import running_counts


class Burst(NamedTuple):
    running_count_id: int
    key: str
    rate: Rate


def count(
    *, kind: str, arrivals: Mapping[str, int], limits: Mapping[str, Limit], now: datetime
) -> list[Burst]:
    """Count the arrivals, and return the bursts that nobody has been told of."""
    additions = {
        key: running_counts.Addition(added, limits[key].counts_since(now)) for key, added in arrivals.items()
    }
    return [
        Burst(window.running_count_id, key, limits[key].rate)
        for key, window in running_counts.advance(kind=kind, additions=additions, now=now).items()
        if not window.is_alerting and window.before + arrivals[key] > limits[key].rate.count
    ]


def alert(burst: Burst, *, title: str, detail: str, link: str) -> None:
    RunningCount.objects.filter(pk=burst.running_count_id).update(is_alerting=True)
    raise_alert(cause=_cause(burst.running_count_id), title=title, detail=detail, link=link)


def clear_finished(*, now: datetime) -> None:
    """Let the next burst alert again. Waiting for half the threshold keeps a rate near it from flapping."""
    for running in RunningCount.objects.filter(is_alerting=True):
        rate = _threshold(running)
        if counted_since(running, since=now - rate.window) <= rate.count / 2:
            with transaction.atomic():
                RunningCount.objects.filter(pk=running.pk).update(is_alerting=False)
                clear_alert(cause=_cause(running.pk))


def _threshold(running: RunningCount) -> Rate:
    if running.kind == RunningCount.Kind.PROPERTY:
        return SentinelPolicy.load().property_changes or DEFAULT_THRESHOLD
    workflow = WatchedWorkflow.objects.filter(pk=running.key).first()
    return workflow.threshold if workflow else DEFAULT_THRESHOLD


def _cause(running_count_id: int) -> str:
    return f"sentinel.burst:{running_count_id}"
