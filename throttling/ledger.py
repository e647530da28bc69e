"""Counts the slots spent under rolling caps, exactly and in constant time.

A slot is either in the readings, or loose on its arrival's row: granted but not yet confirmed, or dated
again because its answer was repeated. Whoever spends slots holds `lock_sending` from reading to commit.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import connection

from core.db.locks import Lock, lock
from throttling.configuration import Configuration
from throttling.rules.caps import Gauge
from throttling.rules.turnstile import AccountLimits, Turnstile

# Written out, like the other statements of the hot path: the ORM takes longer to build them than
# PostgreSQL takes to answer. The look at the queue is `ArrivalQuerySet.in_line`, with those in flight.
_READ = """
SELECT gate_id, since,
    coalesce(total, 0) - coalesce((
        SELECT total FROM throttling_reading WHERE gate_id = span.gate_id AND at <= since
        ORDER BY at DESC, total DESC LIMIT 1
    ), 0) + (
        SELECT count(*) FROM throttling_arrival WHERE gate_id = span.gate_id AND slot_at > since
        AND (counted_at IS NULL OR slot_at > counted_at) AND coalesce(counted_at, since) <= since
    ),
    (SELECT at FROM throttling_reading WHERE gate_id = span.gate_id AND at > since ORDER BY at LIMIT 1),
    EXISTS (
        SELECT FROM (VALUES ('queued'), ('releasing')) AS ahead (state), LATERAL (
            SELECT FROM throttling_arrival WHERE gate_id = span.gate_id AND due_at IS NOT NULL
            AND state BETWEEN ahead.state AND ahead.state ORDER BY state, id LIMIT 1
        ) AS head
    ),
    paced_at, promised_until
FROM unnest(%s::bigint[], %s::timestamptz[]) AS span (gate_id, since)
LEFT JOIN throttling_odometer USING (gate_id)
"""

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


def open_turnstiles(
    settings: Configuration, *, now: datetime, gate_ids: Collection[int] | None = None
) -> dict[int, Turnstile]:
    """Those gates, or all, as they stand now, by id. `queued` is 1 for a queue of any length."""
    policy, all_gates = settings.policy, settings.gates.values()
    gates = [gate for gate in all_gates if gate_ids is None or gate.pk in gate_ids]
    spans = {(gate.pk, cap.window) for gate in gates for cap in gate.caps}
    spans |= {(gate.pk, timedelta()) for gate in gates if not gate.caps}
    spans |= {(gate.pk, cap.window) for cap in policy.caps for gate in all_gates}
    used: Counter[tuple[int, timedelta]] = Counter()
    oldest, standing = {}, {}
    with connection.cursor() as cursor:
        cursor.execute(_READ, [[gate_id for gate_id, _ in spans], [now - window for _, window in spans]])
        for gate_id, since, count, first_at, *standing[gate_id] in cursor.fetchall():
            used[gate_id, now - since], oldest[gate_id, now - since] = count, first_at
    account = AccountLimits(
        gauges=[
            Gauge(
                cap,
                sum(used[gate.pk, cap.window] for gate in all_gates),
                min(filter(None, (oldest[gate.pk, cap.window] for gate in all_gates)), default=None),
            )
            for cap in policy.caps
        ],
        frequency_cap=policy.frequency_cap,
        holds_everything=policy.holds_everything,
        active_gates=sum(not gate.paused for gate in all_gates),
    )
    return {
        gate.pk: Turnstile(
            rules=gate.rules,
            now=now,
            gauges=[Gauge(cap, used[gate.pk, cap.window], oldest[gate.pk, cap.window]) for cap in gate.caps],
            account=account,
            account_use=[used[gate.pk, cap.window] for cap in policy.caps],
            queued=int(standing[gate.pk][0]),
            paced_at=standing[gate.pk][1],
            promised_until=standing[gate.pk][2],
        )
        for gate in gates
    }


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
