"""How full rolling caps are, and when a place in the queue gets its turn."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from core.text.rates import Rate
from throttling.rules.hours import DAY, Hours

# Estimates stop here. No hold lasts this long, and an absurd cap cannot overflow a date.
HORIZON = timedelta(days=366)


@dataclass(slots=True)
class CapUse:
    """One cap, with the slots spent in the window that ends now."""

    cap: Rate
    used: int = 0
    oldest: datetime | None = None
    # Of `used`, those whom a gate that is still watch-only would have stopped. They would starve its queue.
    watched: int = 0

    @property
    def room(self) -> int:
        """Negative after the cap was lowered."""
        return self.cap.count - self.used + self.watched

    def counts(self, slot_at: datetime | None, now: datetime) -> bool:
        return slot_at is not None and slot_at > now - self.cap.window

    def frees_in(self, now: datetime) -> timedelta:
        return (self.oldest or now) + self.cap.window - now


def room_for_gate(use: CapUse, *, gate_used: int, active_gates: int) -> int:
    """What one gate may take of an account cap.

    The last tenth is kept for gates that have had less than an equal share, so a backlog at one gate
    cannot shut out the others. A gate that is alone may use the whole cap.
    """
    below_share = -(-use.cap.count // max(active_gates, 1)) - gate_used
    return min(use.room, max(use.room - use.cap.count // 10, below_share))


def travel_time(caps: Sequence[Rate]) -> timedelta:
    """How far ahead to date an immediate answer: it counts from when it reaches HubSpot, not from commit."""
    return min([timedelta(seconds=1), *(cap.window / 10 for cap in caps)])


def spacing(cap: Rate) -> timedelta:
    return max(cap.window / cap.count, timedelta.resolution)


def scaled(span: timedelta, times: int) -> timedelta:
    return span * times if span.total_seconds() * times < HORIZON.total_seconds() else HORIZON


def turn_at(
    position: int, *, uses: Sequence[CapUse], pace: timedelta, hours: Hours, start: datetime
) -> datetime:
    """Estimate when the contact at `position` (the first is 1) is let through.

    `uses` come longest window first. Each lap of the longest cap restarts the shorter ones.
    """
    if not uses:
        return hours.advance(start, scaled(pace, position - 1))
    longest, *shorter = uses
    by_shorter = turn_at(position, uses=shorter, pace=pace, hours=hours, start=start)
    if position <= longest.room:
        return by_shorter
    laps, ahead_in_lap = divmod(position - longest.room - 1, longest.cap.count)
    wait = longest.frees_in(start) + scaled(longest.cap.window, laps)
    # Laps of a short window only run while the gate is open; a day's cap also recovers overnight.
    is_short = longest.cap.window < DAY and laps
    lap_start = hours.advance(start, wait) if is_short else start + wait
    restarted = [CapUse(use.cap) for use in shorter]
    return max(by_shorter, turn_at(ahead_in_lap + 1, uses=restarted, pace=pace, hours=hours, start=lap_start))
