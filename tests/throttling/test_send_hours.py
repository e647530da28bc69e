from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from throttling.rules.hours import SendHours

NEW_YORK = ZoneInfo("America/New_York")


def hours(opens, closes, weekdays=range(7)):
    return SendHours(NEW_YORK, frozenset(weekdays), time.fromisoformat(opens), time.fromisoformat(closes))


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("friday_evening", "monday_morning"),
    [("2027-03-12 22:00", "2027-03-15 13:00"), ("2027-11-05 21:00", "2027-11-08 14:00")],
)
def test_office_hours_reopen_at_nine_local_across_a_clock_change(friday_evening, monday_morning):
    assert hours("09:00", "17:00", range(5)).next_open(utc(friday_evening)) == utc(monday_morning)


def test_opening_time_that_the_clock_skips_opens_when_the_gap_ends():
    assert hours("02:30", "05:00").next_open(utc("2027-03-14 06:00")) == utc("2027-03-14 07:00")


def test_hours_that_the_clock_skips_whole_wait_for_the_next_day():
    assert hours("02:10", "02:40").next_open(utc("2027-03-14 06:00")) == utc("2027-03-15 06:10")


def test_repeated_hour_counts_twice_as_open_time():
    midnight = utc("2027-11-07 04:00")

    assert hours("00:00", "03:00").advance(midnight, timedelta(hours=3.5)) == utc("2027-11-07 07:30")


def test_night_hours_belong_to_the_day_they_open_on():
    friday_night = hours("22:00", "06:00", [4])
    saturday_at_two = utc("2027-01-09 07:00")

    assert friday_night.next_open(saturday_at_two) == saturday_at_two
    assert friday_night.next_open(utc("2027-01-09 11:00")) == utc("2027-01-16 03:00")
