"""Cron expressions, read by Celery's own parser so that beat and Spillway agree on them."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from celery.schedules import ParseException, crontab

FIELDS = ("minute", "hour", "day_of_month", "month_of_year", "day_of_week")
_EXAMPLE = "“0 6 * * *” is every day at 06:00, and “*/15 * * * *” every 15 minutes."


def cron_fields(schedule: str) -> dict[str, str]:
    """Raises ValueError."""
    parts = schedule.lower().split()
    if len(parts) != len(FIELDS):
        raise ValueError(f"A schedule has five parts: minute, hour, day, month and weekday. {_EXAMPLE}")
    fields = dict(zip(FIELDS, parts, strict=True))
    if "*" not in (fields["day_of_month"], fields["day_of_week"]):
        # Cron would run on either, and Celery only on both.
        raise ValueError("Give days of the month or weekdays, not both.")
    return fields


def next_time(schedule: str, *, after: datetime, zone: ZoneInfo) -> datetime:
    """Raises ValueError."""
    fields = cron_fields(schedule)
    # Celery is shown the wall clock as if it were UTC, so that 06:00 stays 06:00 when the clocks change.
    wall = after.astimezone(zone).replace(tzinfo=UTC)
    try:
        start, forward, _ = crontab(**fields, nowfun=lambda: wall).remaining_delta(wall)  # type: ignore[arg-type]
    except (ValueError, ParseException, RuntimeError) as error:
        raise ValueError(f"“{schedule}” names no time that exists. {_EXAMPLE}") from error
    return (start + forward).replace(tzinfo=zone, fold=after.astimezone(zone).fold).astimezone(UTC)
