"""Counts the slots spent under rolling caps, exactly and in constant time.

A slot is either in the readings, or loose on its arrival's row: granted but not yet confirmed, or dated
again because its answer was repeated. Whoever spends slots holds `lock_sending` from reading to commit.
"""

from dataclasses import dataclass
from datetime import datetime

from django.db import connection

from core.db.locks import Lock, lock
from throttling.rules.decision import Turnstile

# A reading's time never goes back, or a window's count would not be a difference of two totals.
_WRITE = """
WITH odometer AS (
    INSERT INTO throttling_odometer AS old (gate_id, total, counted_at, paced_at, promised_until)
    VALUES (%(gate_id)s, %(sent)s, %(at)s, %(paced_at)s, %(promised_until)s)
    ON CONFLICT (gate_id) DO UPDATE SET
        total = old.total + excluded.total,
        counted_at = greatest(old.counted_at, excluded.counted_at),
        paced_at = coalesce(excluded.paced_at, old.paced_at),
        promised_until = coalesce(excluded.promised_until, old.promised_until)
    RETURNING gate_id, counted_at, total
), reading AS (
    INSERT INTO throttling_reading (gate_id, at, total) SELECT * FROM odometer WHERE %(sent)s > 0
)
INSERT INTO throttling_sendcounter AS old (gate_id, minute, arrived, sent, held, refused)
SELECT %(gate_id)s, date_trunc('minute', %(now)s), %(arrived)s, %(sent)s, %(held)s, %(refused)s
WHERE %(arrived)s + %(sent)s > 0
ON CONFLICT (gate_id, minute) DO UPDATE SET arrived = old.arrived + excluded.arrived,
    sent = old.sent + excluded.sent, held = old.held + excluded.held, refused = old.refused + excluded.refused
"""


@dataclass(slots=True)
class Tally:
    """What one transaction did at one gate."""

    arrived: int = 0
    sent: int = 0  # Slots that enter the readings.
    held: int = 0
    refused: int = 0


def lock_sending() -> None:
    """One lock covers account, gate and contact. Batches share it, so it costs less than three would."""
    lock(Lock.SENDING)


def lock_identities(*, shared: bool = False) -> None:
    """Keeps merges and erasures apart from arrivals, which share it. Take it before `lock_sending`."""
    lock(Lock.IDENTITIES, shared=shared)


def record(*, gate_id: int, tally: Tally, now: datetime, turnstile: Turnstile | None = None) -> None:
    """Add to a gate's counts. With its `turnstile`, also keep its pace, and date slots when they land."""
    with connection.cursor() as cursor:
        cursor.execute(
            _WRITE,
            {
                "gate_id": gate_id,
                "now": now,
                "at": turnstile.answer_lands_at if turnstile and tally.sent else now,
                "paced_at": turnstile.paced_at if turnstile else None,
                "promised_until": turnstile.promised_until if turnstile else None,
                "arrived": tally.arrived,
                "sent": tally.sent,
                "held": tally.held,
                "refused": tally.refused,
            },
        )
