"""The slots that a forecast has spent under one cap, and when they come free."""

from bisect import insort
from collections import defaultdict, deque
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from operator import attrgetter

from core.text.rates import Rate
from throttling.rules.caps import CapUse


@dataclass(slots=True)
class _Spent:
    frees_at: datetime
    first_frees_at: datetime  # Of those that were merged into it.
    slots: float
    by_gate: dict[int, float]


@dataclass(slots=True)
class Window:
    """A slot may be booked for several laps in a row, so a short window needs no step for each lap."""

    cap: Rate
    _spent: deque[_Spent] = field(default_factory=deque)
    _used: float = 0
    _by_gate: defaultdict[int, float] = field(default_factory=lambda: defaultdict(float))

    def use(self, now: datetime, *, ahead: timedelta) -> CapUse:
        """The cap over all the laps that begin from `now` until `ahead` of it."""
        while self._spent and self._spent[0].frees_at <= now:
            freed = self._spent.popleft()
            self._used -= freed.slots
            for gate_id, slots in freed.by_gate.items():
                self._by_gate[gate_id] -= slots
        laps = max(ahead // self.cap.window, 1)
        frees_at = self._spent[0].frees_at if self._spent else now + self.cap.window * laps
        return CapUse(self.cap, round(self._used * laps), frees_at - self.cap.window, laps=laps)

    def used_by(self, gate_id: int, *, laps: int) -> int:
        return round(self._by_gate[gate_id] * laps)

    def spend(
        self, gate_id: int, count: int, *, at: datetime, laps: int = 1, grain: timedelta = timedelta()
    ) -> None:
        """Slots that come free within `grain` of each other are merged, at their mean so that none drifts."""
        slots, frees_at = count / laps, at + self.cap.window * laps
        self._used += slots
        self._by_gate[gate_id] += slots
        last = self._spent[-1] if self._spent else None
        if last and last.frees_at <= frees_at <= last.first_frees_at + grain:
            last.slots += slots
            last.frees_at += (frees_at - last.frees_at) * (slots / last.slots)
            last.by_gate[gate_id] = last.by_gate.get(gate_id, 0) + slots
        elif last and frees_at < last.frees_at:
            spent = _Spent(frees_at, frees_at, slots, {gate_id: slots})
            insort(self._spent, spent, key=attrgetter("frees_at"))
        else:
            self._spent.append(_Spent(frees_at, frees_at, slots, {gate_id: slots}))
