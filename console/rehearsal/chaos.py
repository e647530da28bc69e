"""Runs every scenario at once while things break, then checks the promises."""

import time
from collections.abc import Callable
from datetime import timedelta

from django.db import connections

from console import health
from console.rehearsal.promises import Result
from console.rehearsal.scenarios import BlowOut, EventImport, LeadBurst, PacedCampaign, Scenario
from console.stack.waiting import wait_until
from portal.executions import LEASE
from sandbox import Sandbox

STACK = {"web": 2, "web_processes": 1, "workers": 3}
# The work that arrives just before each fault, so that the fault finds Spillway busy.
WAVE = {BlowOut: 150, PacedCampaign: 25, LeadBurst: 30, EventImport: 300}
RECOVERY = LEASE + timedelta(minutes=1)


class Chaos:
    def __init__(self, sandbox: Sandbox) -> None:
        self.scenarios: list[Scenario] = [kind(sandbox) for kind in WAVE]
        self._sandbox = sandbox
        # HubSpot's own back-off is not Spillway's recovery time.
        sandbox.hubspot.engine.longest_retry_delay = 4

    def send_wave(self) -> None:
        for scenario in self.scenarios:
            scenario.feed(WAVE[type(scenario)])
        connections.close_all()

    def warm_up(self) -> None:
        """Return once every process works, so that the first fault has something to interrupt."""
        wait_until(lambda: not health.problems(), timeout=120, what="the workers")

    def strike(self, fault: Callable[[], str], *, pause: float) -> str:
        """Cause the fault at some point while a wave is being handled. Returns its description."""
        self.send_wave()
        time.sleep(before := self._sandbox.world.random.uniform(0, pause / 2))
        description = fault()
        time.sleep(pause - before)
        return description

    def recover(self) -> Result:
        """Send a last wave and wait, touching nothing, until all the work is done."""
        started_at, allowed = time.monotonic(), RECOVERY.total_seconds()
        self.send_wave()
        try:
            wait_until(lambda: not self._unfinished(), timeout=allowed, every=0.5)
        except TimeoutError:
            return Result(False, f"Not recovered after {allowed:g} s: {', '.join(self._unfinished())}")
        took = time.monotonic() - started_at
        return Result(True, f"All work done {took:.0f} s after the last fault (allowed: {allowed:g} s)")

    def _unfinished(self) -> list[str]:
        work = [f"{each.name} has {left:,} left" for each in self.scenarios if (left := each.left())]
        return work or [f"{problem.part} is unwell" for problem in health.problems()]
