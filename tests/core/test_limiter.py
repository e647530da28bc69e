import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from core.connections.limiter import Limiter
from core.text.rates import parse_rates

pytestmark = pytest.mark.usefixtures("empty_redis")


def limiter(rates, **options):
    return Limiter("service", parse_rates(rates), **options)


def test_competing_callers_get_exactly_the_limit():
    with ThreadPoolExecutor(8) as pool:
        granted = pool.map(lambda _: len(limiter("50/1h").reserve(3).permits), range(40))

    assert sum(granted) == 50


def test_the_fullest_window_decides_and_names_the_wait():
    both = limiter("100/1m, 5/1h")

    assert len(both.reserve(10).permits) == 5
    assert 3500 < both.reserve().wait <= 3600 * 1.01


def test_a_lane_leaves_the_rest_of_the_window_to_others():
    assert len(limiter("100/1h", lane="bulk", share=0.75).reserve(100).permits) == 75
    assert len(limiter("100/1h", lane="safety").reserve(100).permits) == 25


def test_refunded_permits_are_free_again():
    two = limiter("2/1h")

    two.refund(two.reserve(2).permits[:1])

    assert len(two.reserve(2).permits) == 1


def test_a_shorter_pause_does_not_cut_a_longer_one():
    limiter("").pause(600)
    limiter("").pause(1)

    assert limiter("").reserve().wait > 500


def test_a_paused_lane_stops_no_other():
    limiter("", lane="bulk").pause(600, lane_only=True)

    assert not limiter("", lane="bulk").reserve().permits
    assert limiter("", lane="safety").reserve().permits


def test_a_call_that_left_late_holds_its_slot_for_longer(redis_client):
    one = limiter("1/1h")
    (permit,) = one.reserve().permits

    time.sleep(0.05)
    with one.spending(permit):
        pass

    assert redis_client.zscore("spillway:calls:service", permit.id) >= permit.dated_ms + 50


def test_nobody_calls_while_redis_is_down(settings, tmp_path):
    settings.REDIS_URL = f"unix://{tmp_path}/gone.sock"

    reservation = limiter("5/1s").reserve()

    assert (reservation.permits, reservation.wait) == ([], 1)


def test_permit_reserved_ahead_is_spent_no_sooner_than_its_window_allows():
    paced, started = limiter("2/1s"), time.monotonic()

    first, _, third = paced.reserve(3, ahead=1.5).permits

    with paced.spending(third):
        assert third.dated_ms - first.dated_ms >= 1000
        assert time.monotonic() - started >= 1
