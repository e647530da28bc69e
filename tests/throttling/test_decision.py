from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from core.text.rates import parse_rate
from throttling.rules.decision import GateRules
from throttling.rules.hours import AnyHour
from throttling.rules.replay import Replay

START = datetime(2027, 1, 4, tzinfo=UTC)
SECOND = timedelta(seconds=1)


def rules(*caps, is_even=False):
    return GateRules(tuple(map(parse_rate, caps)), is_even, True, timedelta(days=27), AnyHour())


def busiest(moments, window):
    return max(sum(start <= at < start + window for at in moments) for start in set(moments))


def test_even_pace_is_smooth_at_500_a_second():
    interval = SECOND / 5

    replay = Replay(rules("500/1s", is_even=True), interval).run(
        [(START, True, 2500)], until=START + 5 * SECOND
    )

    assert len(replay.sent) == 2500
    assert busiest(replay.sent, interval) <= 101


@given(st.lists(st.tuples(st.integers(0, 600), st.integers(1, 20)), min_size=1, max_size=10), st.booleans())
def test_replay_keeps_every_cap_and_loses_nobody(bursts, is_even):
    arrivals = [(START + at * SECOND, True, count) for at, count in sorted(bursts)]

    replay = Replay(rules("3/10s", "10/1m", is_even=is_even), SECOND).run(
        arrivals, until=START + 3600 * SECOND
    )

    assert len(replay.sent) == sum(count for _, count in bursts)
    assert busiest(replay.sent, 10 * SECOND) <= 3
    assert busiest(replay.sent, 60 * SECOND) <= 10
