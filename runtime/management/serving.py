"""What the commands that run until stopped have in common."""

import signal
from argparse import ArgumentParser
from contextlib import suppress

from runtime.processes import Stack


def add_port_argument(parser: ArgumentParser, *, default: str = "8000") -> None:
    parser.add_argument("--port", type=int, default=default, help="Port to listen on (default: %(default)s).")


def wait_until_stopped() -> None:
    with suppress(KeyboardInterrupt):
        while True:
            signal.pause()


def serve(stack: Stack) -> None:
    with stack:
        wait_until_stopped()
