"""Keeps named Python processes running, and leaves none behind."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from runtime.home import open_private

logger = logging.getLogger(__name__)

PROJECT_ROOT = Path(__file__).resolve().parents[1]
GRACE_SECONDS = 28  # Longer than a task's turn, shorter than the 30 s that most platforms allow.
RESTART_SECONDS = 1


class Supervisor:
    """`commands` maps each process's name to a module and its arguments.

    As a context manager, it runs them until the block ends. Output goes to `log`, or else to our own.
    """

    def __init__(
        self, commands: Mapping[str, Sequence[str]], *, env: Mapping[str, str], log: Path | None = None
    ) -> None:
        self.commands = commands
        self.env = env
        self.log = log
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._lock = threading.RLock()
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        try:
            for name in self.names:
                self.start(name)
            self._wait_until_ready()
        except BaseException:
            self.close(grace=0)
            raise
        threading.Thread(target=self._restart_the_dead, name="supervisor", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def names(self) -> list[str]:
        return list(self.commands)

    def pid(self, name: str) -> int | None:
        process = self._running.get(name)
        return process.pid if process and process.poll() is None else None

    def start(self, name: str) -> None:
        with self._lock:
            if self.pid(name):
                return
            self._bury(name)
            with open_private(self.log or Path(os.devnull)) as log:
                self._running[name] = subprocess.Popen(
                    [sys.executable, "-m", "runtime.child", *self.commands[name]],
                    # Celery and granian import from the working directory first.
                    cwd=PROJECT_ROOT,
                    env=_with_absolute_files({**os.environ, **self.env}),
                    stdin=subprocess.PIPE,
                    stdout=log if self.log else None,
                    stderr=log if self.log else None,
                    start_new_session=True,
                )

    def kill(self, name: str) -> None:
        """SIGKILL the process and its children. Like any that dies, it is then started again."""
        with self._lock:
            if pid := self.pid(name):
                os.killpg(pid, signal.SIGKILL)
                self._running[name].wait()

    def stop(self, *names: str, grace: float = GRACE_SECONDS) -> None:
        """Let the processes finish what they are doing. They stay down until `start`."""
        with self._lock:
            processes = [self._running[name] for name in names if name in self._running]
            deadline = time.monotonic() + grace
            try:
                for process in processes:
                    process.terminate()
                for process in processes:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(max(0, deadline - time.monotonic()))
            finally:
                for name in names:
                    self._bury(name)

    def close(self, *, grace: float = GRACE_SECONDS) -> None:
        self._closing.set()
        self.stop(*self.names, grace=grace)

    def _wait_until_ready(self) -> None:
        """For a subclass that knows when its processes are of use."""

    def _restart_the_dead(self) -> None:
        while not self._closing.wait(RESTART_SECONDS):
            with self._lock:
                for name, process in list(self._running.items()):
                    if process.poll() is not None and not self._closing.is_set():
                        logger.warning("%s ended with status %s; restarting it", name, process.returncode)
                        self.start(name)

    def _bury(self, name: str) -> None:
        if process := self._running.pop(name, None):
            # Leaving the block closes its standard input and waits. The group may be empty already.
            with process, suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def _with_absolute_files(env: dict[str, str]) -> dict[str, str]:
    """Secrets given as NAME_FILE must still be found from the children's working directory."""
    files = {name: Path(path) for name, path in env.items() if name.endswith("_FILE")}
    return env | {name: str(path.absolute()) for name, path in files.items() if path.is_file()}
