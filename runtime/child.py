"""`python -m runtime.child MODULE ARGS` runs a module for only as long as its supervisor lives.

The supervisor holds the other end of standard input, which closes even when it is killed.
"""

import os
import runpy
import signal
import sys
import threading


def _stop_when_orphaned() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_when_orphaned, daemon=True).start()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
