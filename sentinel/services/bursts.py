"""Bursts that only alert: enrich calls, import calls and property changes."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from django.db import transaction

from core.alerts.kinds import clear_alert, raise_alert
from core.text.rates import Rate
from sentinel.models import Meter, SentinelPolicy, WatchedWorkflow
from sentinel.rules.thresholds import DEFAULT_THRESHOLD, Limit
from sentinel.selectors.counts import counted_since
from sentinel.services import meters


class Burst(NamedTuple):
    meter_id: int
    key: str
    rate: Rate


def count(
    *, kind: str, arrivals: Mapping[str, int], limits: Mapping[str, Limit], now: datetime
) -> list[Burst]:
    """Count the arrivals, and return the bursts that nobody has been told of."""
    additions = {
        key: meters.Addition(added, limits[key].counts_since(now)) for key, added in arrivals.items()
    }
    return [
        Burst(reading.meter_id, key, limits[key].rate)
        for key, reading in meters.advance(kind=kind, additions=additions, now=now).items()
        if not reading.is_alerting and reading.before + arrivals[key] > limits[key].rate.count
    ]


def alert(burst: Burst, *, title: str, detail: str, link: str) -> None:
    Meter.objects.filter(pk=burst.meter_id).update(is_alerting=True)
    raise_alert(cause=_cause(burst.meter_id), title=title, detail=detail, link=link)


def clear_finished(*, now: datetime) -> None:
    """Let the next burst alert again. Waiting for half the threshold keeps a rate near it from flapping."""
    for meter in Meter.objects.filter(is_alerting=True):
        rate = _threshold(meter)
        if counted_since(meter, since=now - rate.window) <= rate.count / 2:
            with transaction.atomic():
                Meter.objects.filter(pk=meter.pk).update(is_alerting=False)
                clear_alert(cause=_cause(meter.pk))


def _threshold(meter: Meter) -> Rate:
    if meter.kind == Meter.Kind.PROPERTY:
        return SentinelPolicy.load().property_changes or DEFAULT_THRESHOLD
    workflow = WatchedWorkflow.objects.filter(pk=meter.key).first()
    return workflow.threshold if workflow else DEFAULT_THRESHOLD


def _cause(meter_id: int) -> str:
    return f"sentinel.burst:{meter_id}"
