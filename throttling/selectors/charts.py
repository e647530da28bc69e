"""Arrivals and sends over time, against the cap that fits the bars."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.urls import reverse
from django.utils import timezone

from core.reports import Chart
from core.text.rates import Rate
from throttling import selectors
from throttling.models import Gate

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
_UNITS = {MINUTE: "minute", HOUR: "hour", DAY: "day"}
_BARS = {MINUTE: 60, HOUR: 24, DAY: 14}


@dataclass(frozen=True)
class Periods:
    """Equal periods, aligned to the account's clock."""

    step: timedelta
    starts: list[datetime]

    @classmethod
    def between(cls, first: datetime, last: datetime, *, step: timedelta) -> "Periods":
        midnight = timezone.localtime(last).replace(hour=0, minute=0, second=0, microsecond=0).astimezone(UTC)
        steps = range((first - midnight) // step, (last - midnight) // step + 1)
        return cls(step, [midnight + step * number for number in steps])

    @property
    def unit(self) -> str:
        return _UNITS[self.step]

    @property
    def labels(self) -> list[str]:
        if self.step == DAY:
            # By their middles, which daylight saving cannot move to another date.
            return [f"{timezone.localtime(start + DAY / 2):%-d %b}" for start in self.starts]
        pattern = "%a %H:%M" if self.starts[-1] - self.starts[0] >= DAY else "%H:%M"
        return [timezone.localtime(start).strftime(pattern) for start in self.starts]

    def cap_line(self, caps: Sequence[Rate], *, name: str = "Cap") -> dict[str, float]:
        """The most that the caps let into one bar."""
        limits = {f"{name} {cap}": cap.count * -(-self.step // cap.window) for cap in caps}
        return dict([min(limits.items(), key=lambda limit: limit[1])]) if limits else {}


def traffic_chart(*, gate: Gate | None, caps: Sequence[Rate], now: datetime) -> Chart:
    """One gate's traffic, or that of all gates."""
    window = min((cap.window for cap in caps), default=HOUR)
    step = MINUTE if window < HOUR else HOUR if window < DAY else DAY
    periods = Periods.between(now - step * (_BARS[step] - 1), now, step=step)
    arrived, sent = selectors.traffic(starts=periods.starts, step=step, gate=gate)
    rows = reverse("admin:throttling_sendcounter_changelist")
    return Chart(
        title=f"{f'Gate {gate}' if gate else 'All gates'}, per {periods.unit}",
        labels=periods.labels,
        series={"Arrived": arrived, "Let through": sent},
        limits=periods.cap_line(caps),
        url=f"{rows}?gate__id__exact={gate.pk}" if gate else rows,
    )
