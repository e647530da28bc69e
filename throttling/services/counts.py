"""Records the slots spent under rolling caps, for `throttling.selectors.usage` to read.

A slot is either in the totals, or loose on its arrival's row: granted but not yet confirmed, or dated
again because its answer was repeated. Whoever spends slots holds `lock_sending` from reading to commit.
"""

from dataclasses import dataclass
from datetime import datetime

from django.db import connection

from core.db.locks import Lock, lock
from throttling.rules.decision import GateStatus

# A past total's time never goes back, or a window's count would not be a difference of two totals.
_WRITE = """
WITH latest AS (
    INSERT INTO throttling_gatetotal AS old (gate_id, total, watched, counted_at, paced_at, promised_until)
    VALUES (%(gate_id)s, %(sent)s, %(watched)s, %(at)s, %(paced_at)s, %(promised_until)s)
    ON CONFLICT (gate_id) DO UPDATE SET
        total = old.total + excluded.total,
        watched = old.watched + excluded.watched,
        counted_at = greatest(old.counted_at, excluded.counted_at),
        paced_at = coalesce(excluded.paced_at, old.paced_at),
        promised_until = coalesce(excluded.promised_until, old.promised_until)
    RETURNING gate_id, counted_at, total, watched
), past AS (
    INSERT INTO throttling_pasttotal (gate_id, at, total, watched) SELECT * FROM latest WHERE %(sent)s > 0
)
INSERT INTO throttling_sendcounter AS old (gate_id, minute, arrived, sent, held, refused)
SELECT %(gate_id)s, date_trunc('minute', %(now)s), %(arrived)s, %(sent)s, %(held)s, %(refused)s
WHERE %(arrived)s + %(sent)s > 0
ON CONFLICT (gate_id, minute) DO UPDATE SET arrived = old.arrived + excluded.arrived,
    sent = old.sent + excluded.sent, held = old.held + excluded.held, refused = old.refused + excluded.refused
"""


@dataclass(slots=True)
class Traffic:
    """What one transaction did at one gate."""

    arrived: int = 0
    sent: int = 0  # Slots that enter the totals.
    watched: int = 0  # Of those, the ones that watch-only would have stopped.
    held: int = 0
    refused: int = 0


def lock_sending() -> None:
    """One lock covers account, gate and contact. Batches share it, so it costs less than three would."""
    lock(Lock.SENDING)


def lock_identities(*, shared: bool = False) -> None:
    """Keeps merges and erasures apart from arrivals, which share it. Take it before `lock_sending`."""
    lock(Lock.IDENTITIES, shared=shared)


def record(*, gate_id: int, traffic: Traffic, now: datetime, status: GateStatus | None = None) -> None:
    """Add to a gate's counts. With its `status`, also keep its pace, and date slots when they land."""
    with connection.cursor() as cursor:
        cursor.execute(
            _WRITE,
            {
                "gate_id": gate_id,
                "now": now,
                "at": status.answer_lands_at if status and traffic.sent else now,
                "paced_at": status.paced_at if status else None,
                "promised_until": status.promised_until if status else None,
                "arrived": traffic.arrived,
                "sent": traffic.sent,
                "watched": traffic.watched,
                "held": traffic.held,
                "refused": traffic.refused,
            },
        )
