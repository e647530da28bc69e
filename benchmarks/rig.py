"""Sets up the product, or a peer, against a sandbox of its own."""

import gc
import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from django.core.management import call_command

from console.health import request_heartbeats
from core.connections.limiter import redis
from core.work.wake import wake
from rehearsal.stage import install_app, log_file
from runtime.processes import Stack, wait_until_healthy
from runtime.supervisor import PROJECT_ROOT, Supervisor
from sandbox import Sandbox

SPILLWAY = [sys.executable, str(PROJECT_ROOT / "manage.py")]
NO_LIMIT = "1000000/1h"
PATIENCE = 900  # Seconds to wait for any one piece of work.


@dataclass(frozen=True)
class Scale:
    """Shrinks every input, for a quick look. Targets hold only at full size."""

    factor: float

    def __call__(self, count: int) -> int:
        return max(1, round(count * self.factor))


@dataclass
class Stopwatch:
    seconds: float = 0


@contextmanager
def timed() -> Iterator[Stopwatch]:
    """The sandbox lives in this process, where a garbage collection would count as the product's delay."""
    watch = Stopwatch()
    gc.disable()
    started = time.perf_counter()
    try:
        yield watch
    finally:
        watch.seconds = time.perf_counter() - started
        gc.enable()


@contextmanager
def fresh_sandbox() -> Iterator[Sandbox]:
    """An empty database, an empty Redis and a new sandbox."""
    call_command("flush", interactive=False)
    redis().flushall()
    log_file().write_text("")
    with Sandbox() as sandbox:
        os.environ.update(sandbox.environ())
        install_app(sandbox)
        yield sandbox


def in_environment(name: str, secret: str) -> str:
    """The configuration file names its secrets."""
    os.environ[name] = secret
    return name


def run_task(name: str) -> None:
    """Ask a worker for now what beat would ask for within a minute."""
    wake(name)


@contextmanager
def product(sandbox: Sandbox, *, workers: int = 1) -> Iterator[Stack]:
    """The processes that `spillway up` runs, from the moment that they are healthy."""
    install_app(sandbox)
    request_heartbeats()
    with Stack(workers=workers, log=log_file()) as stack:
        sandbox.connect(stack.url)
        wait_until_healthy(stack.url)
        yield stack


def peer(commands: Mapping[str, Sequence[str]], **env: str) -> Supervisor:
    return Supervisor(commands, env=env, log=log_file())


def allowance_used(moments: Sequence[float], *, count: int, seconds: float) -> float:
    """The share of a rolling limit that was used, over as many whole windows as the moments fill."""
    ordered = sorted(moments)
    windows = (len(ordered) - 1) // count
    return windows * seconds / (ordered[windows * count] - ordered[0]) if windows else float("nan")
