"""Schedules, in words or as cron. Celery's own parser reads the cron, so that beat and Spillway agree."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from celery.schedules import ParseException, crontab

FIELDS = ("minute", "hour", "day_of_month", "month_of_year", "day_of_week")
_EXAMPLE = "Type “daily at 06:00”, “weekdays at 6am”, “Mondays at 9:30”, “every 15 minutes”, or cron."
_WEEK = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")
_DAYS = {"daily": "*", "day": "*", "weekday": "1-5", **{name: str(n) for n, name in enumerate(_WEEK)}}
_REPEATING = re.compile(r"hourly|every (?:([0-9]{1,4}) ?)?(m|min|minute|h|hour)s?")
_ON_DAYS = re.compile(
    rf"(?:every |on )?({'|'.join(_DAYS)})s?(?: at)? ([0-9]{{1,2}})(?:[:.]([0-9]{{2}}))? ?(am|pm)?"
)


def cron_fields(schedule: str) -> dict[str, str]:
    """Raises ValueError."""
    parts = _as_cron(" ".join(schedule.lower().split())).split()
    if len(parts) != len(FIELDS) or parts[0].isalpha():
        raise ValueError(f"“{schedule}” is not a schedule. {_EXAMPLE}")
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
        start, forward, _ = crontab(**fields, nowfun=lambda: wall).remaining_delta(wall)
    except (ValueError, ParseException, RuntimeError) as error:
        raise ValueError(f"“{schedule}” names no time that exists. {_EXAMPLE}") from error
    return (start + forward).replace(tzinfo=zone, fold=after.astimezone(zone).fold).astimezone(UTC)


def _as_cron(text: str) -> str:
    if repeating := _REPEATING.fullmatch(text):
        return _every(int(repeating[1] or 1) * (1 if (repeating[2] or "h").startswith("m") else 60))
    if not (on_days := _ON_DAYS.fullmatch(text)):
        return text
    days, hour, minute, half = on_days[1], int(on_days[2]), int(on_days[3] or 0), on_days[4]
    if half and not 1 <= hour <= 12:
        raise ValueError(f"{hour}{half} is not a time of day.")
    if half:
        hour = hour % 12 + (12 if half == "pm" else 0)
    return f"{minute} {hour} * * {_DAYS[days]}"


def _every(minutes: int) -> str:
    hours, rest = divmod(minutes, 60)
    if not hours and rest and 60 % rest == 0:
        return f"*/{rest} * * * *"
    if hours and not rest and 24 % hours == 0:
        return f"0 */{hours} * * *"
    raise ValueError("The interval must divide an hour or a day evenly, as 15 minutes and 6 hours do.")
