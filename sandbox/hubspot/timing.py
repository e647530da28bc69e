"""When a workflow's steps run: after its delays, within its hours, and not on its blocked dates."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta

from sandbox.wire import Json

SECONDS_IN = {"MINUTES": 60, "HOURS": 3600, "DAYS": 86400}
WEEKDAYS = ["MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY"]
MOVED_WITHIN = timedelta(minutes=15)  # Of the next opening.


def end_of_delay(fields: Json, now: datetime) -> datetime:
    """A delay may go on until a time of day and a weekday. Those fields' names are not documented."""
    seconds = float(fields["delta"]) * SECONDS_IN[fields["time_unit"]]
    earliest = datetime.fromtimestamp(now.timestamp() + seconds, now.tzinfo)
    clock = _clock(fields["time_of_day"]) if "time_of_day" in fields else earliest.time()
    moments = (datetime.combine(day, clock, now.tzinfo) for day in _days_from(earliest))
    weekdays = fields.get("days_of_week") or WEEKDAYS
    return next(each for each in moments if each >= earliest and WEEKDAYS[each.weekday()] in weekdays)


def next_opening(flow: Json, now: datetime) -> datetime:
    """`now` itself if the workflow may run an action then."""
    if not (flow["timeWindows"] or flow["blockedDates"]):
        return now
    return next(max(opens, now) for opens, closes in _spells(flow, now) if closes > now)


def _spells(flow: Json, now: datetime) -> Iterator[tuple[datetime, datetime]]:
    windows = flow["timeWindows"] or [{"day": weekday} for weekday in WEEKDAYS]
    for day in _days_from(now):
        if not any(_falls_on(blocked, day) for blocked in flow["blockedDates"]):
            midnight = datetime.combine(day, time(), now.tzinfo)
            yield from sorted(
                (
                    midnight + _since_midnight(each, "startTime", 0),
                    midnight + _since_midnight(each, "endTime", 24),
                )
                for each in windows
                if each["day"] == WEEKDAYS[day.weekday()]
            )


def _days_from(start: datetime) -> Iterator[date]:
    return (start.date() + timedelta(days=offset) for offset in range(3660))


def _falls_on(blocked: Json, day: date) -> bool:
    named = (blocked["dayOfMonth"], blocked["month"], blocked.get("year", day.year))
    return named == (day.day, f"{day:%B}".upper(), day.year)


def _clock(clock: Json) -> time:
    return time(clock["hour"], clock["minute"])


def _since_midnight(window: Json, key: str, default_hour: int) -> timedelta:
    clock = window.get(key) or {"hour": default_hour, "minute": 0}
    return timedelta(hours=clock["hour"], minutes=clock["minute"])
