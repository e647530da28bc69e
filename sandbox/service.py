"""What every stand-in does around its handlers: routing, logging, limits, latency and faults."""

import asyncio
import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from sandbox import faults
from sandbox.faults import Fault
from sandbox.windows import CallHistory, Limit
from sandbox.wire import Refused, Reply, Request, json_reply
from sandbox.world import World

Handler = Callable[..., Reply]  # Takes the request, then the path's {placeholders} in order.


@dataclass(eq=False)
class FaultRule:
    fault: Fault
    times: float
    skip: int
    path: str
    method: str | None
    share: float
    until: float


@cache
def _pattern(template: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\{\w+\}", "([^/]+)", template))


class Service:
    prefix = ""

    def __init__(self, world: World) -> None:
        self.world = world
        self.latency = 0.0
        self.limits: list[Limit] = []
        self.max_concurrency: int | None = None
        self.requests: list[Request] = []
        self.peak_concurrency = 0
        self.on_request: Callable[[Request], None] | None = None  # Runs before the handler.
        self.history = CallHistory()
        self._in_flight = 0
        self._fault_rules: list[FaultRule] = []
        self._routes: list[tuple[str, re.Pattern[str], Handler]] = []

    @property
    def url(self) -> str:
        return self.world.url + self.prefix

    @property
    def throttled(self) -> int:
        """How many calls got a 429 that they earned, as opposed to an injected one."""
        return sum(not request.faulted for request in self.calls(status=429))

    def calls(self, path: str = "", *, method: str | None = None, status: int | None = None) -> list[Request]:
        """The logged requests whose path contains `path`."""
        return [
            request
            for request in self.requests
            if path in request.path and method in (None, request.method) and status in (None, request.status)
        ]

    def fail(
        self,
        fault: Fault,
        *,
        times: float = 1,
        skip: int = 0,
        path: str = "",
        method: str | None = None,
        share: float = 1.0,
        seconds: float = math.inf,
    ) -> FaultRule:
        """After `skip` matching requests, spoil `share` of them, `times` times or for `seconds`."""
        rule = FaultRule(fault, times, skip, path, method, share, time.time() + seconds)
        self._fault_rules.append(rule)
        return rule

    def recover(self) -> None:
        self._fault_rules = []

    @contextmanager
    def outage(self, fault: Fault | None = None, *, path: str = "") -> Iterator[None]:
        rule = self.fail(fault or faults.html(503), times=math.inf, path=path)
        try:
            yield
        finally:
            rule.times = 0

    def route(self, method: str, template: str, handler: Handler) -> None:
        self._routes.append((method, _pattern(template), handler))

    def authenticate(self, request: Request) -> None:
        """Raise `Refused` unless the caller may make this request."""

    def too_many_requests(self, wait: float) -> Reply:
        return json_reply({"error": "rate_limited"}, 429, {"Retry-After": str(math.ceil(wait))})

    def error(self, status: int, message: str) -> Reply:
        """An error in this service's own shape."""
        return json_reply({"error": message}, status)

    def throttle(self, request: Request) -> None:
        if self.max_concurrency is not None and self._in_flight > self.max_concurrency:
            raise Refused(self.too_many_requests(1))
        if wait := self.history.admit(self.limits, request.at):
            raise Refused(self.too_many_requests(wait))

    def respond(self, request: Request) -> Reply:
        try:
            self.authenticate(request)
            self.throttle(request)
            return self._dispatch(request)
        except Refused as refusal:
            return refusal.reply
        except (KeyError, TypeError, ValueError) as problem:
            # Handlers read their input without checking it first.
            return self.error(400, f"Invalid input: {problem!r}")

    async def serve(self, request: Request) -> Reply | None:
        """Answer one request, or return None to drop its connection."""
        self.requests.append(request)
        self._in_flight += 1
        self.peak_concurrency = max(self.peak_concurrency, self._in_flight)
        try:
            reply = await self._reply_or_fault(request)
        finally:
            self._in_flight -= 1
        request.status = reply.status if reply else None
        return reply

    async def _reply_or_fault(self, request: Request) -> Reply | None:
        if self.on_request:
            self.on_request(request)
        with self.world.lock:
            fault = self._fault_for(request)
            reply = self.respond(request) if not fault or fault.after_effect else None
        if reply and reply.held_until:
            await asyncio.shield(reply.held_until)
        if delay := self.latency + (fault.delay if fault else 0):
            await asyncio.sleep(delay)
        return fault.reply if fault else reply

    def _fault_for(self, request: Request) -> Fault | None:
        for rule in self._fault_rules:
            is_live = rule.times > 0 and request.at < rule.until
            if not (is_live and rule.path in request.path and rule.method in (None, request.method)):
                continue
            if rule.skip:
                rule.skip -= 1
            elif self.world.chance(rule.share):
                rule.times -= 1
                request.faulted = True
                return rule.fault
        return None

    def _dispatch(self, request: Request) -> Reply:
        status = 404
        for method, pattern, handler in self._routes:
            if match := pattern.fullmatch(request.path):
                if method == request.method:
                    return handler(request, *match.groups())
                status = 405
        return self.error(status, f"No route for {request.method} {request.path}")
