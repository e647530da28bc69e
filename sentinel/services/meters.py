"""Rolling counts, in one statement per batch whatever the history."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from django.db import connection

from sentinel.models import Meter, MinuteCount


class Addition(NamedTuple):
    arrivals: int
    since: datetime  # The start of the window to report on.


class Reading(NamedTuple):
    meter_id: int
    before: int  # The window's count without this batch.
    incident_id: int | None
    is_alerting: bool


# The upsert takes the row locks in key order, new rows included, so batches cannot deadlock. It returns
# each row as the previous holder left it; the one tick it reads is a whole window old, so long committed.
_ADVANCE = """
WITH batch AS (
    SELECT * FROM unnest(%(keys)s::text[], %(arrivals)s::bigint[], %(since)s::timestamptz[])
        AS batch (key, arrivals, since)
), advanced AS (
    INSERT INTO sentinel_meter AS meter (kind, key, total, counted_at)
    SELECT %(kind)s, key, arrivals, %(now)s FROM batch ORDER BY key
    ON CONFLICT (kind, key) DO UPDATE
    SET total = meter.total + excluded.total, counted_at = greatest(meter.counted_at, excluded.counted_at)
    RETURNING *
), counted AS (
    SELECT * FROM advanced JOIN batch USING (key)
), new_ticks AS (
    INSERT INTO sentinel_tick (meter_id, at, total)
    SELECT id, counted_at, total FROM counted WHERE arrivals > 0
), new_minutes AS (
    INSERT INTO sentinel_minutecount AS history (meter_id, minute, count)
    SELECT id, date_trunc('minute', counted_at), arrivals FROM counted WHERE arrivals > 0
    ON CONFLICT (meter_id, minute) DO UPDATE SET count = history.count + excluded.count
)
SELECT key, id, total - arrivals - greatest(baseline, (
    SELECT tick.total FROM sentinel_tick AS tick
    WHERE tick.meter_id = counted.id AND tick.at <= counted.since
    ORDER BY tick.at DESC, tick.total DESC LIMIT 1
)), incident_id, is_alerting
FROM counted
"""


def advance(*, kind: str, additions: Mapping[str, Addition], now: datetime) -> dict[str, Reading]:
    """Add to each meter, and keep it locked until the caller's transaction ends."""
    parameters: dict[str, Any] = {
        "kind": str(kind),
        "keys": list(additions),
        "arrivals": [addition.arrivals for addition in additions.values()],
        "since": [addition.since for addition in additions.values()],
        "now": now,
    }
    with connection.cursor() as cursor:
        cursor.execute(_ADVANCE, parameters)
        return {key: Reading(*reading) for key, *reading in cursor.fetchall()}


def add_history(meter: Meter, counts: Mapping[datetime, int]) -> None:
    """Add to the counts of past minutes. The caller holds the meter's lock."""
    stored = dict(meter.minutes.filter(minute__gte=min(counts)).values_list("minute", "count"))
    MinuteCount.objects.bulk_create(
        [
            MinuteCount(meter=meter, minute=at, count=stored.get(at, 0) + count)
            for at, count in counts.items()
        ],
        update_conflicts=True,
        unique_fields=["meter", "minute"],
        update_fields=["count"],
    )


def lock_enrollments(*, key: str) -> Meter:
    """Keep arrivals for one workflow, or for the account, waiting until the transaction ends."""
    meters = Meter.objects.select_for_update(no_key=True)
    return meters.get_or_create(kind=Meter.Kind.ENROLLMENT, key=key)[0]
