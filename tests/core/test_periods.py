from datetime import UTC, datetime

from django.utils import timezone

from core.periods import DAY, HOUR, Periods

AFTER_CLOCKS_CHANGED = datetime(2027, 3, 29, 10, tzinfo=UTC)


def test_days_follow_the_accounts_calendar_through_daylight_saving():
    late_on_saturday, early_on_monday = (datetime(2027, 3, day, 22, 30, tzinfo=UTC) for day in (27, 28))

    with timezone.override("Europe/Berlin"):
        days = Periods.latest(3, step=DAY, now=AFTER_CLOCKS_CHANGED)

        assert days.labels == ["27 Mar", "28 Mar", "29 Mar"]
        assert days.totals([(late_on_saturday, 1), (early_on_monday, 2), (days.end, 9)]) == [1, 0, 2]


def test_hours_are_all_equally_long():
    with timezone.override("Europe/Berlin"):
        hours = Periods.latest(48, step=HOUR, now=AFTER_CLOCKS_CHANGED)

    assert hours.starts == [AFTER_CLOCKS_CHANGED - HOUR * ago for ago in reversed(range(48))]
