"""Carries calls from a stand-in service to the product."""

import asyncio
import itertools
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlsplit

from sandbox.connection import Answer, Connection
from sandbox.world import World


class Parcel(NamedTuple):
    path: str
    body: bytes
    headers: dict[str, str]


class Delivery(NamedTuple):
    pack: Callable[[], Parcel]  # Called at the last moment, so that a signature is fresh.
    on_answer: Callable[[Answer], None]


class Courier:
    def __init__(self, world: World, *, connections: int, patience: float) -> None:
        self.connections = connections
        self.patience = patience  # Seconds to wait for an answer.
        self.duplicates = 0.0  # The share of calls delivered twice.
        self.lost_answers = 0.0  # The share of answers that never make it back.
        self.latencies: list[float] = []
        self.statuses: Counter[int] = Counter()
        self._world = world
        self._queue: deque[Delivery] = deque()
        self._carriers = 0
        self._turns = itertools.count()
        world.couriers.append(self)

    @property
    def is_idle(self) -> bool:
        return not self._queue and not self._carriers

    def percentile(self, share: float) -> float:
        """The latency, in seconds, that this share of the calls stayed within."""
        ordered = sorted(self.latencies)
        return ordered[min(int(len(ordered) * share), len(ordered) - 1)]

    def send(self, delivery: Delivery, *, first: bool = False) -> None:
        world = self._world
        enqueue = self._queue.appendleft if first else self._queue.append
        with world.lock:
            for _ in range(2 if world.chance(self.duplicates) else 1):
                enqueue(delivery)
                if world.web_urls and self._carriers < self.connections:
                    self._carriers += 1
                    asyncio.run_coroutine_threadsafe(self._carry(), world.loop)

    def deliver_next(self) -> bool:
        """Make one call through the product's test client. False if none was waiting."""
        if not self._world.post or not self._queue:
            return False
        delivery = self._queue.popleft()
        started = time.perf_counter()
        response = self._world.post(*delivery.pack())
        answer = Answer(response.status_code, response.content, response.headers.get("Retry-After"))
        self._report(delivery, answer, started)
        return True

    async def _carry(self) -> None:
        connection: Connection | None = None
        host = urlsplit(self._world.public_url).netloc
        try:
            while delivery := self._take():
                path, body, headers = delivery.pack()
                started = time.perf_counter()
                if not (connection and connection.is_open):
                    connection = await self._connect()
                answer = Answer(0)
                if connection and connection.is_open:
                    answer = await connection.post(path, body, {"Host": host, **headers}, self.patience)
                self._report(delivery, answer, started)
        finally:
            if connection:
                connection.close()

    def _take(self) -> Delivery | None:
        with self._world.lock:
            if self._queue and self._world.web_urls:
                return self._queue.popleft()
            self._carriers -= 1
            return None

    async def _connect(self) -> Connection | None:
        """Try each web process in turn, as a load balancer would."""
        urls = self._world.web_urls
        for _ in urls:
            try:
                return await Connection.open(urls[next(self._turns) % len(urls)])
            except OSError:
                continue
        return None

    def _report(self, delivery: Delivery, answer: Answer, started: float) -> None:
        self.latencies.append(time.perf_counter() - started)
        self.statuses[answer.status] += 1
        with self._world.lock:
            delivery.on_answer(Answer(0) if self._world.chance(self.lost_answers) else answer)
