from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sentinel.rules import history
from sentinel.rules.polling import Rise, Unknown, compare_totals, enrolled_within, spread_over_minutes

NINE = datetime(2027, 1, 4, 9, tzinfo=UTC)
FIVE_MINUTES = timedelta(minutes=5)


def at(minute):
    return NINE + timedelta(minutes=minute)


@pytest.mark.parametrize(
    ("previous", "current", "expected"),
    [(None, 900, Unknown.FIRST_POLL), (900, 3, Unknown.RESET), (900, None, Unknown.NO_TOTAL), (0, 0, 0)],
)
def test_only_two_rising_totals_give_a_number(previous, current, expected):
    assert compare_totals(previous=previous, current=current) == expected


def test_rises_are_judged_over_the_time_they_took():
    steady = [Rise(at(minute), at(minute + 1), 100) for minute in range(30)]

    assert enrolled_within(steady, window=FIVE_MINUTES, now=at(30)) == 500
    assert enrolled_within([Rise(at(0), at(30), 600)], window=FIVE_MINUTES, now=at(30)) == 100


@given(st.integers(0, 10**6), st.integers(1, 9000))
def test_spreading_a_rise_keeps_its_sum(enrolled, seconds):
    rise = Rise(NINE, NINE + timedelta(seconds=seconds), enrolled)

    assert sum(spread_over_minutes(rise).values()) == enrolled


def test_one_long_burst_is_one_breach():
    minutes = [(at(minute), 150) for minute in (0, 1, 2, 3, 4, 5, 6, 60, 120, 121)]

    assert history.breaches(minutes, limit=200, window=FIVE_MINUTES) == [at(1), at(121)]


@given(st.dictionaries(st.integers(0, 60), st.integers(1, 10**5)))
def test_suggested_threshold_would_never_have_fired(counts):
    minutes = [(at(minute), count) for minute, count in sorted(counts.items())]

    limit = history.suggest_limit(history.peak(minutes, window=FIVE_MINUTES))

    assert history.breaches(minutes, limit=limit, window=FIVE_MINUTES) == []
