"""How full rolling caps are, and how gates share those of the account."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from core.text.rates import MAX_COUNT, Rate

# Promises stop here. No hold lasts this long, and an absurd cap cannot overflow a date.
HORIZON = timedelta(days=366)


@dataclass(slots=True)
class CapUse:
    """One cap, with the slots spent in the window that ends now."""

    cap: Rate
    used: int = 0
    oldest: datetime | None = None
    # Of `used`, those whom a gate that is still watch-only would have stopped. They would starve its queue.
    watched: int = 0
    laps: int = 1  # A forecast takes in several windows at a step.

    @property
    def room(self) -> int:
        """Negative after the cap was lowered."""
        return self.cap.count * self.laps - self.used + self.watched

    @property
    def kept(self) -> int:
        """The last tenth of an account cap."""
        return self.cap.count // 10 * self.laps

    def counts(self, slot_at: datetime | None, now: datetime) -> bool:
        return slot_at is not None and slot_at > now - self.cap.window

    def frees_at(self, now: datetime) -> datetime:
        return (self.oldest or now) + self.cap.window


def room_for_gate(use: CapUse, *, gate_used: int, active_gates: int) -> int:
    """What one gate may take of an account cap.

    The last tenth is kept for gates that have had less than an equal share, so a backlog at one gate
    cannot shut out the others. A gate that is alone may use the whole cap.
    """
    below_share = -(-use.cap.count // max(active_gates, 1)) * use.laps - gate_used
    return min(use.room, max(use.room - use.kept, below_share))


def equal_helping(uses: Sequence[CapUse], *, gates: int) -> int:
    """How many each of these gates can take in one go, with the same result as taking turns one by one."""
    spare = [use.room - use.kept if use.room > use.kept else use.room for use in uses]
    return max(min(spare, default=MAX_COUNT) // gates, 1)


def travel_time(caps: Sequence[Rate]) -> timedelta:
    """How far ahead to date an immediate answer: it counts from when it reaches HubSpot, not from commit."""
    return min([timedelta(seconds=1), *(cap.window / 10 for cap in caps)])


def spacing(cap: Rate) -> timedelta:
    return max(cap.window / cap.count, timedelta.resolution)


def scaled(span: timedelta, times: int) -> timedelta:
    return span * times if span.total_seconds() * times < HORIZON.total_seconds() else HORIZON
