"""Bursts that only alert: enrich calls, import calls and property changes."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from django.db import transaction

from core.alerts.kinds import Message
from core.text.rates import Rate
from sentinel import alerts
from sentinel.models import RunningCount, SentinelPolicy, WatchedWorkflow
from sentinel.rules.thresholds import DEFAULT_THRESHOLD, Limit
from sentinel.selectors.counts import counted_since
from sentinel.services import running_counts


class Burst(NamedTuple):
    count_id: int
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
        Burst(window.count_id, key, limits[key].rate)
        for key, window in running_counts.advance(kind=kind, additions=additions, now=now).items()
        if not window.is_alerting and window.before + arrivals[key] > limits[key].rate.count
    ]


def alert(burst: Burst, message: Message) -> None:
    RunningCount.objects.filter(pk=burst.count_id).update(is_alerting=True)
    alerts.burst.report(message, subject=burst.count_id)


@transaction.atomic
def clear_if_over(*, count_id: int, now: datetime) -> None:
    """Let the next arrival over the threshold alert, once the burst is over or its alert was dismissed.

    Waiting for half the threshold keeps a rate near it from flapping.
    """
    running = RunningCount.objects.get(pk=count_id)
    rate = _threshold(running)
    is_over = counted_since(running, since=now - rate.window) <= rate.count / 2
    if is_over or not alerts.burst.open_alerts().filter(subject=str(count_id)).exists():
        RunningCount.objects.filter(pk=count_id).update(is_alerting=False)
        alerts.burst.clear(subject=count_id)


def _threshold(running: RunningCount) -> Rate:
    if running.kind == RunningCount.Kind.PROPERTY:
        return SentinelPolicy.load().property_changes or DEFAULT_THRESHOLD
    workflow = WatchedWorkflow.objects.filter(pk=running.key).first()
    return workflow.threshold if workflow else DEFAULT_THRESHOLD
