"""Replays a gate's stored arrivals under its present rules and under proposed ones."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.db import connection

from throttling.models import Gate
from throttling.rules.outcomes import Reason, State
from throttling.rules.replay import Replay, tick_for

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
SELECT date_bin(%(tick)s, received_at, 'epoch'), can_wait, count(*) FROM (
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


def backtest(*, present: Gate, proposed: Gate, period: timedelta, now: datetime) -> Backtest | None:
    """None if nobody arrived in the period. Account-wide caps and pauses play no part."""
    tick = tick_for([*present.caps, *proposed.caps])
    with connection.cursor() as cursor:
        cursor.execute(
            _ARRIVALS,
            {
                "gate": present.pk,
                "since": now - period,
                "stopped": list(map(str, _STOPPED_ANYWAY)),
                "most": MOST_ARRIVALS,
                "tick": f"{tick.seconds} seconds",
            },
        )
        arrivals = cursor.fetchall()
    if not arrivals:
        return None
    replays = [
        Replay(replace(gate.rules, is_paused=False), tick).run(arrivals, until=now)
        for gate in (present, proposed)
    ]
    return Backtest(sum(count for *_, count in arrivals), arrivals[0][0], *replays)


def sent_per_period(replay: Replay, *, starts: Sequence[datetime], step: timedelta) -> list[int]:
    return [bisect_left(replay.sent, start + step) - bisect_left(replay.sent, start) for start in starts]
