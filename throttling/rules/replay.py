"""Replay past arrivals through the live decision code, with other rules."""

from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from core.text.rates import Rate
from throttling.rules.caps import Gauge
from throttling.rules.contacts import Contact
from throttling.rules.decision import AccountLimits, GateRules, Turnstile
from throttling.rules.outcomes import State

_TICKS = (timedelta(minutes=1), timedelta(seconds=10), timedelta(seconds=1))
_ANYONE = Contact()


def tick_for(caps: Sequence[Rate]) -> timedelta:
    """The step of a replay's clock: as long as it can be, at sixty steps to the shortest window."""
    return next((tick for tick in _TICKS if all(cap.window >= 60 * tick for cap in caps)), _TICKS[-1])


@dataclass(slots=True)
class Replay:
    """What one gate, with no other gate beside it, does with a series of arrivals."""

    rules: GateRules
    tick: timedelta
    sent: list[datetime] = field(default_factory=list)
    queue: deque[datetime] = field(default_factory=deque)
    held: int = 0
    refused: int = 0
    expired: int = 0
    longest_wait: timedelta = timedelta()
    finishes_at: datetime | None = None
    _paced_at: datetime | None = None
    _next_release: datetime | None = None

    def run(self, arrivals: Sequence[tuple[datetime, bool, int]], *, until: datetime) -> "Replay":
        """`arrivals` are (time, whether the callers can wait, how many), oldest first."""
        for now, can_wait, count in arrivals:
            self._release_until(now)
            self._arrive(Contact(can_wait=can_wait), count, now)
        self._release_until(until)
        if self.queue:
            self.finishes_at = self._turnstile(until).turn_at(len(self.queue))
            self.longest_wait = max(self.longest_wait, self.finishes_at - self.queue[-1])
        return self

    def _arrive(self, contact: Contact, count: int, now: datetime) -> None:
        turnstile = self._turnstile(now)
        turnstile.queued = len(self.queue)
        count -= self._let_through(turnstile, count)
        if count and turnstile.judge(contact).state is State.QUEUED:
            self.queue.extend([now] * count)
            self.held += count
            self._next_release = self._next_release or now + self.tick
        else:
            self.refused += count

    def _release_until(self, until: datetime) -> None:
        while (now := self._next_release) and now <= until:
            while self.queue and now - self.queue[0] >= self.rules.max_hold:
                self.queue.popleft()
                self.expired += 1
            turnstile = self._turnstile(now)
            if released := [
                self.queue.popleft() for _ in range(self._let_through(turnstile, len(self.queue)))
            ]:
                self.longest_wait = max(self.longest_wait, now - released[0])
            self._next_release = max(turnstile.turn_at(1), now + self.tick) if self.queue else None

    def _let_through(self, turnstile: Turnstile, waiting: int) -> int:
        decision = turnstile.judge(_ANYONE)
        if not waiting or decision.state is not State.ALLOWED:
            return 0
        count = min(waiting, turnstile.room())
        turnstile.record(decision, _ANYONE, count=count)
        self.sent += [turnstile.now] * count
        self._paced_at = turnstile.paced_at
        return count

    def _turnstile(self, now: datetime) -> Turnstile:
        gauges = []
        for cap in self.rules.caps:
            first = bisect_right(self.sent, now - cap.window)
            used = len(self.sent) - first
            gauges.append(Gauge(cap, used, self.sent[first] if used else None))
        return Turnstile(
            rules=self.rules,
            now=now,
            gauges=gauges,
            account=AccountLimits(),
            account_use=[],
            paced_at=self._paced_at,
            catch_up=self.tick,
        )
