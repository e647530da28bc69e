import signal
from types import FrameType

TERMINATION = (signal.SIGTERM, signal.SIGHUP)


def interrupt_on_termination() -> None:
    """Make SIGTERM and a closed terminal unwind as Ctrl-C does, so that clean-up code runs."""
    # A shell starts background commands with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in TERMINATION:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, _interrupt_once)


def _interrupt_once(number: int, frame: FrameType | None) -> None:
    # Process managers often signal both a process and its group. Only Ctrl-C hurries a clean-up.
    for repeat in TERMINATION:
        signal.signal(repeat, lambda *_: None)
    raise KeyboardInterrupt
