"""Reads how many slots are spent under rolling caps, exactly and in constant time."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime, timedelta

from django.db import connection

from throttling.rules.caps import CapUse
from throttling.rules.decision import AccountLimits, GateStatus
from throttling.selectors.configuration import Configuration

# Written out, like the other statements of the hot path: the ORM takes longer to build them than
# PostgreSQL takes to answer. The look at the queue is `ArrivalQuerySet.in_line`, with those in flight.
_READ = """
SELECT gate_id, since,
    coalesce(latest.total, 0) - coalesce(past.total, 0) + (
        SELECT count(*) FROM throttling_arrival WHERE gate_id = span.gate_id AND slot_at > since
        AND (counted_at IS NULL OR slot_at > counted_at) AND coalesce(counted_at, since) <= since
    ),
    coalesce(latest.watched, 0) - coalesce(past.watched, 0),
    (SELECT at FROM throttling_pasttotal WHERE gate_id = span.gate_id AND at > since ORDER BY at LIMIT 1),
    EXISTS (
        SELECT FROM (VALUES ('queued'), ('releasing')) AS ahead (state), LATERAL (
            SELECT FROM throttling_arrival WHERE gate_id = span.gate_id AND due_at IS NOT NULL
            AND state BETWEEN ahead.state AND ahead.state ORDER BY state, id LIMIT 1
        ) AS head
    ),
    paced_at, promised_until
FROM unnest(%s::bigint[], %s::timestamptz[]) AS span (gate_id, since)
LEFT JOIN throttling_gatetotal AS latest USING (gate_id)
LEFT JOIN LATERAL (
    SELECT total, watched FROM throttling_pasttotal WHERE gate_id = span.gate_id AND at <= since
    ORDER BY at DESC, total DESC LIMIT 1
) AS past ON true
"""


def gate_statuses(
    settings: Configuration, *, now: datetime, gate_ids: Collection[int] | None = None
) -> dict[int, GateStatus]:
    """Those gates, or all, as they stand now, by id. `queued` is 1 for a queue of any length."""
    policy, all_gates = settings.policy, settings.gates.values()
    gates = [gate for gate in all_gates if gate_ids is None or gate.pk in gate_ids]
    spans = {(gate.pk, cap.window) for gate in gates for cap in gate.caps}
    spans |= {(gate.pk, timedelta()) for gate in gates if not gate.caps}
    spans |= {(gate.pk, cap.window) for cap in policy.caps for gate in all_gates}
    used: Counter[tuple[int, timedelta]] = Counter()
    oldest, watched, standing = {}, {}, {}
    with connection.cursor() as cursor:
        cursor.execute(_READ, [[gate_id for gate_id, _ in spans], [now - window for _, window in spans]])
        for gate_id, since, count, waved, first_at, *standing[gate_id] in cursor.fetchall():
            span = gate_id, now - since
            used[span], watched[span], oldest[span] = count, waved, first_at
    account = AccountLimits(
        uses=[
            CapUse(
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
        gate.pk: GateStatus(
            rules=gate.rules,
            now=now,
            uses=[
                CapUse(
                    cap,
                    used[gate.pk, cap.window],
                    oldest[gate.pk, cap.window],
                    watched[gate.pk, cap.window] if gate.watch_only else 0,
                )
                for cap in gate.caps
            ],
            account=account,
            account_use=[used[gate.pk, cap.window] for cap in policy.caps],
            queued=int(standing[gate.pk][0]),
            paced_at=standing[gate.pk][1],
            promised_until=standing[gate.pk][2],
        )
        for gate in gates
    }
