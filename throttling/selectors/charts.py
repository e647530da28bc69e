"""Arrivals and sends over time, against the cap that fits the bars."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import Sum
from django.urls import reverse

from core.periods import DAY, HOUR, MINUTE, Periods
from core.reports import Chart
from core.text.rates import Rate, period_in_words
from throttling.models import Gate, SendCounter

_BARS = {MINUTE: 60, HOUR: 24, DAY: 14}


def traffic_chart(*, gate: Gate | None, caps: Sequence[Rate], now: datetime) -> Chart:
    """One gate's traffic, or that of all gates."""
    window = min((cap.window for cap in caps), default=HOUR)
    step = next((step for step in _BARS if step >= window), DAY)
    periods = Periods.latest(_BARS[step], step=step, now=now)
    counters = SendCounter.objects.filter(minute__gte=periods.start, minute__lt=periods.end)
    counters = counters.filter(gate=gate) if gate else counters
    minutes = counters.values_list("minute").annotate(Sum("arrived"), Sum("sent"))
    limits = {_label(cap, step): cap.count * -(-step // cap.window) for cap in caps if cap.window <= step}
    rows = reverse("admin:throttling_sendcounter_changelist")
    return Chart(
        title=f"{f'Gate {gate}' if gate else 'All gates'}, per {periods.unit}",
        labels=periods.labels,
        series={
            "Arrived": periods.totals((minute, arrived) for minute, arrived, _ in minutes),
            "Let through": periods.totals((minute, sent) for minute, _, sent in minutes),
        },
        limits=dict(sorted(limits.items(), key=lambda limit: limit[1])[:1]),
        url=f"{rows}?gate__id__exact={gate.pk}" if gate else rows,
    )


def _label(cap: Rate, step: timedelta) -> str:
    """Of the line at the most that the cap lets into one bar."""
    return f"Cap {cap}" if cap.window == step else f"Most per {period_in_words(step)} at {cap}"
