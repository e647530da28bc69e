"""Rolling windows: enforcing them, and measuring a log against them."""

from bisect import bisect_right
from collections.abc import Iterable

Limit = tuple[int, float]  # A count, and the window's length in seconds.


class CallHistory:
    """The moments at which calls were admitted."""

    def __init__(self) -> None:
        self._moments: list[float] = []

    def used(self, seconds: float, now: float) -> int:
        return bisect_right(self._moments, now) - bisect_right(self._moments, now - seconds)

    def admit(self, limits: Iterable[Limit], now: float) -> float:
        """Count one call and return 0, or return the seconds until every window has room."""
        # A test may have moved the clock back.
        del self._moments[bisect_right(self._moments, now) :]
        waits = [
            self._moments[-count] + seconds - now if count else seconds
            for count, seconds in limits
            if self.used(seconds, now) >= count
        ]
        if not waits:
            self._moments.append(now)
        return max(waits, default=0.0)


def busiest_window(moments: Iterable[float], seconds: float) -> int:
    """The most moments that any rolling window of that length holds."""
    ordered = sorted(moments)
    return max(
        (
            position - bisect_right(ordered, moment - seconds)
            for position, moment in enumerate(ordered, start=1)
        ),
        default=0,
    )
