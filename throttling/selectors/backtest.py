"""Replays a gate's stored arrivals under its present rules and under proposed ones."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.db import connection

from core.periods import DAY, HOUR, MINUTE, Periods
from core.reports import Chart
from throttling.models import Gate
from throttling.rules.outcomes import Reason, State
from throttling.rules.replay import Replay, interval_for

MOST_ARRIVALS = 500_000
# No cap would have changed what became of these.
_STOPPED_ANYWAY = [
    State.QUARANTINED,
    Reason.DISCARDED,
    Reason.FREQUENCY_CAPPED,
    Reason.NO_EMAIL,
    Reason.REPEAT_ENROLLMENT,
    Reason.SUPPRESSED,
]
_ARRIVALS = """
SELECT date_bin(%(interval)s, received_at, 'epoch'), can_wait, count(*) FROM (
    SELECT received_at, can_wait FROM throttling_arrival
    WHERE gate_id = %(gate)s AND received_at >= %(since)s
    AND outcome <> ALL(%(stopped)s) AND watched_reason <> ALL(%(stopped)s)
    AND (can_wait OR is_first OR sent_at IS NOT NULL)  -- A caller that asks again is one contact.
    ORDER BY received_at DESC LIMIT %(most)s
) AS latest GROUP BY 1, 2 ORDER BY 1
"""


@dataclass(frozen=True)
class Backtest:
    arrivals: int
    since: datetime  # The first arrival.
    present: Replay
    proposed: Replay

    def chart(self, *, now: datetime) -> Chart:
        span = now - self.since
        step = MINUTE if span < 2 * HOUR else HOUR if span <= 7 * DAY else DAY
        periods = Periods.between(self.since - step, now, step=step)
        series = {
            name: periods.totals(Counter(replay.sent).items())
            for name, replay in {"Present": self.present, "Proposed": self.proposed}.items()
        }
        return Chart(title=f"Let through per {periods.unit}", labels=periods.labels, series=series)


def backtest(*, present: Gate, proposed: Gate, period: timedelta, now: datetime) -> Backtest | None:
    """None if nobody arrived in the period. Account-wide caps and pauses play no part."""
    interval = interval_for([*present.caps, *proposed.caps])
    with connection.cursor() as cursor:
        cursor.execute(
            _ARRIVALS,
            {
                "gate": present.pk,
                "since": now - period,
                "stopped": list(map(str, _STOPPED_ANYWAY)),
                "most": MOST_ARRIVALS,
                "interval": f"{interval.seconds} seconds",
            },
        )
        arrivals = cursor.fetchall()
    if not arrivals:
        return None
    replays = [
        Replay(replace(gate.rules, is_paused=False), interval).run(arrivals, until=now)
        for gate in (present, proposed)
    ]
    return Backtest(sum(count for *_, count in arrivals), arrivals[0][0], *replays)
