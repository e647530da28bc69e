"""What a step of background work answers."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from django.utils import timezone


class _Finished(Enum):
    DONE = auto()
    MORE = auto()


DONE = _Finished.DONE  # Nothing is due. A wake-up or the next sweep starts it again.
MORE = _Finished.MORE


@dataclass(frozen=True)
class Wait:
    """It cannot go on before `until`. The reason is a sentence for operators."""

    until: datetime
    reason: str

    @classmethod
    def of(cls, seconds: float, reason: str) -> "Wait":
        return cls(timezone.now() + timedelta(seconds=seconds), reason)


Progress = _Finished | Wait


class TryLater(Exception):
    """Raised inside a step, it is a Wait of `wait` seconds, with this text as the reason."""

    wait: float
