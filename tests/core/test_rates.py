from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.text.rates import Rate, format_span, parse_rate, parse_rates, parse_span

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


@pytest.mark.parametrize(
    ("typed", "rate"),
    [
        ("500/hour", Rate(500, HOUR)),
        ("500 per 1h", Rate(500, HOUR)),
        (" 500 / H ", Rate(500, HOUR)),
        ("500 an hour", Rate(500, HOUR)),
        ("1,000/day", Rate(1000, DAY)),
        ("20k a day", Rate(20_000, DAY)),
        ("1\u00a0000 per day", Rate(1000, DAY)),
        ("200 in 5 minutes", Rate(200, timedelta(minutes=5))),
        ("1 every 2 min", Rate(1, timedelta(minutes=2))),
        ("4/7d", Rate(4, 7 * DAY)),
    ],
)
def test_rate_is_read_as_people_type_it(typed, rate):
    assert parse_rate(typed) == rate


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("500", "not a rate"),
        ("lots/hour", "not a rate"),
        ("-5/1h", "not a rate"),
        ("1.000/day", "not a rate"),
        ("0/1h", "between 1 and"),
        ("5/0s", "at least one second"),
        ("5/month", "“month” is not a unit"),
        ("5/60", "not a duration"),
        ("5/99999d", "too long"),
    ],
)
def test_nonsense_is_refused_by_name(typed, cause):
    with pytest.raises(ValueError, match=cause):
        parse_rate(typed)


def test_the_comma_in_a_thousand_does_not_split_a_list():
    assert parse_rates("5,000/day,500/hour") == (Rate(500, HOUR), Rate(5000, DAY))


@pytest.mark.parametrize("typed", ["90m", "1h30m", "1.5 hours", "1 hour 30 minutes", "an hour 30 min"])
def test_duration_spellings_agree(typed):
    assert parse_span(typed) == timedelta(minutes=90)


@given(st.integers(1, 10**9), st.integers(1, 3650 * 86400))
def test_what_is_written_reads_back(count, seconds):
    rate = Rate(count, timedelta(seconds=seconds))

    assert parse_rate(str(rate)) == rate
    assert parse_span(format_span(rate.window)) == rate.window
    assert parse_rate(rate.in_words) == rate
