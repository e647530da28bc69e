"""What every service shares: the address, one lock, timers, dice and the way to the product."""

import asyncio
import heapq
import itertools
import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol


class Response(Protocol):
    """What Django's test client and httpx both return."""

    @property
    def status_code(self) -> int: ...
    @property
    def content(self) -> bytes: ...
    @property
    def headers(self) -> Mapping[str, str]: ...


class Outbox(Protocol):
    @property
    def is_idle(self) -> bool: ...
    def deliver_next(self) -> bool: ...


Post = Callable[[str, bytes, dict[str, str]], Response]


class World:
    def __init__(self, *, url: str, loop: asyncio.AbstractEventLoop, seed: int) -> None:
        self.url = url
        self.loop = loop
        self.lock = threading.RLock()  # The server's thread and its owner's both change state.
        self.random = random.Random(seed)
        self.public_url = ""
        self.web_urls: Sequence[str] = ()
        self.post: Post | None = None  # Replaces HTTP when the product is in this process.
        self.couriers: list[Outbox] = []
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def chance(self, share: float) -> bool:
        return share > 0 and self.random.random() < share

    def call_at(self, moment: float, action: Callable[[], None]) -> None:
        """Timers follow `time.time()`, so a test that moves the clock moves them too."""
        with self.lock:
            heapq.heappush(self._timers, (moment, next(self._order), action))

    def run_timers(self) -> None:
        with self.lock:
            while self._timers and self._timers[0][0] <= time.time():
                heapq.heappop(self._timers)[2]()

    def deliver_in_process(self) -> None:
        """Make every call that is due, on this thread. Over HTTP they go out by themselves."""
        while self.post:
            self.run_timers()
            if not any(courier.deliver_next() for courier in self.couriers):
                return
