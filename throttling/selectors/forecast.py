"""The forecast of the queues as they stand, for pages and alerts."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta

from django.db import connection

from throttling.rules.decision import GateStatus
from throttling.rules.forecast import Forecast, Slots, Waiting
from throttling.rules.outlook import Outlook

# Both queries group moments that are close, measured against how far off they are: 2 s now, 0.3% later.
_QUEUES = """
SELECT gate_id, count(*), min(received_at), min(deadline) FROM throttling_arrival
WHERE state = 'queued' AND due_at IS NOT NULL
GROUP BY gate_id, deadline - received_at,
    floor(300 * ln(600 + greatest(date_part('epoch', deadline - %(now)s), 0)))
ORDER BY min(id)
"""
_SPENT = """
SELECT gate_id, length, spent.*
FROM unnest(%(gates)s::bigint[], %(lengths)s::interval[]) AS span (gate_id, length),
LATERAL (SELECT %(now)s - length AS since) AS start,
LATERAL (
    SELECT coalesce(max(total), 0) AS old_total, coalesce(max(watched), 0) AS old_watched FROM (
        SELECT total, watched FROM throttling_pasttotal WHERE gate_id = span.gate_id AND at <= since
        ORDER BY at DESC, total DESC LIMIT 1
    ) AS latest
) AS past,
LATERAL (
    SELECT max(at), max(total) - lag(max(total), 1, old_total) OVER by_time,
        max(watched) - lag(max(watched), 1, old_watched) OVER by_time
    FROM throttling_pasttotal WHERE gate_id = span.gate_id AND at > since
    GROUP BY floor(300 * ln(600 + date_part('epoch', at - since))) WINDOW by_time AS (ORDER BY max(total))
    UNION ALL
    SELECT least(slot_at, %(now)s), count(*), 0 FROM throttling_arrival
    WHERE gate_id = span.gate_id AND slot_at > since AND (counted_at IS NULL OR slot_at > counted_at)
    AND coalesce(counted_at, since) <= since GROUP BY 1
) AS spent (at, size, watched) ORDER BY at
"""


def forecast(statuses: Mapping[int, GateStatus], *, now: datetime) -> dict[int, Outlook]:
    """What becomes of every gate's queue if nobody else arrives, by id.

    To try other settings, pass the `usage.gate_statuses` of a `Configuration` that has them.
    """
    queues = defaultdict(list)
    with connection.cursor() as cursor:
        cursor.execute(_QUEUES, {"now": now})
        for gate_id, *group in cursor.fetchall():
            if gate_id in statuses:
                queues[gate_id].append(Waiting(*group))
        spans = {(gate_id, use.cap.window) for gate_id in queues for use in statuses[gate_id].uses}
        spans |= {
            (gate_id, use.cap.window) for gate_id, each in statuses.items() for use in each.account.uses
        }
        gates, lengths = [gate_id for gate_id, _ in spans], [timedelta() + length for _, length in spans]
        cursor.execute(_SPENT, {"now": now, "gates": gates, "lengths": lengths})
        spent = [Slots(*row) for row in cursor.fetchall()]
    return Forecast(statuses, queues=queues, spent=spent).finish(now=now)
