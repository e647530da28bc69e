"""Replay past arrivals through the live decision code, with other rules."""

from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from core.text.rates import Rate
from throttling.rules.caps import CapUse
from throttling.rules.contacts import Contact
from throttling.rules.decision import AccountLimits, GateRules, GateStatus
from throttling.rules.outcomes import State

_INTERVALS = (timedelta(minutes=1), timedelta(seconds=10), timedelta(seconds=1))
_ANYONE = Contact()


def interval_for(caps: Sequence[Rate]) -> timedelta:
    """The step of a replay's clock: as long as it can be, at sixty steps to the shortest window."""
    return next(
        (interval for interval in _INTERVALS if all(cap.window >= 60 * interval for cap in caps)),
        _INTERVALS[-1],
    )


@dataclass(slots=True)
class Replay:
    """What one gate, with no other gate beside it, does with a series of arrivals."""

    rules: GateRules
    interval: timedelta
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
            self.finishes_at = self._status(until).turn_at(len(self.queue))
            self.longest_wait = max(self.longest_wait, self.finishes_at - self.queue[-1])
        return self

    def _arrive(self, contact: Contact, count: int, now: datetime) -> None:
        status = self._status(now)
        status.queued = len(self.queue)
        count -= self._let_through(status, count)
        if count and status.judge(contact).state is State.QUEUED:
            self.queue.extend([now] * count)
            self.held += count
            self._next_release = self._next_release or now + self.interval
        else:
            self.refused += count

    def _release_until(self, until: datetime) -> None:
        while (now := self._next_release) and now <= until:
            while self.queue and now - self.queue[0] >= self.rules.max_hold:
                self.queue.popleft()
                self.expired += 1
            status = self._status(now)
            if released := [self.queue.popleft() for _ in range(self._let_through(status, len(self.queue)))]:
                self.longest_wait = max(self.longest_wait, now - released[0])
            self._next_release = max(status.turn_at(1), now + self.interval) if self.queue else None

    def _let_through(self, status: GateStatus, waiting: int) -> int:
        decision = status.judge(_ANYONE)
        if not waiting or decision.state is not State.ALLOWED:
            return 0
        count = min(waiting, status.room())
        status.record(decision, _ANYONE, count=count)
        self.sent += [status.now] * count
        self._paced_at = status.paced_at
        return count

    def _status(self, now: datetime) -> GateStatus:
        uses = []
        for cap in self.rules.caps:
            first = bisect_right(self.sent, now - cap.window)
            used = len(self.sent) - first
            uses.append(CapUse(cap, used, self.sent[first] if used else None))
        return GateStatus(
            rules=self.rules,
            now=now,
            uses=uses,
            account=AccountLimits(),
            account_use=[],
            paced_at=self._paced_at,
            catch_up=self.interval,
        )
