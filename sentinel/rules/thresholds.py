"""What a threshold is at a given moment, and which arrival crosses it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import models

from core.text.rates import Rate

DEFAULT_THRESHOLD = Rate(200, timedelta(minutes=5))
LONGEST_WINDOW = timedelta(days=1)


class OnBreach(models.TextChoices):
    ALERT = "alert", "Alert only"
    HOLD = "hold", "Alert and hold contacts at the gate"
    TURN_OFF = "turn_off", "Alert, hold, and turn the workflow off in HubSpot"


@dataclass(frozen=True, slots=True)
class Limit:
    """A threshold as it applies now, with campaigns taken into account."""

    usual: Rate = DEFAULT_THRESHOLD
    on_breach: str = OnBreach.HOLD
    campaign_limit: int | None = None
    campaign_ended_at: datetime | None = None

    @property
    def rate(self) -> Rate:
        return Rate(max(self.usual.count, self.campaign_limit or 0), self.usual.window)

    @property
    def holds(self) -> bool:
        return self.on_breach != OnBreach.ALERT

    def counts_since(self, now: datetime) -> datetime:
        """Where the window starts. It skips a lapsed campaign, whose tail would trip the usual threshold."""
        start = now - self.usual.window
        return max(start, self.campaign_ended_at or start)


def crossing(counted: Sequence[bool], *, already: int, limit: int) -> int | None:
    """The position of the first counted arrival that takes the window over its limit."""
    for position, is_counted in enumerate(counted):
        already += is_counted
        if is_counted and already > limit:
            return position
    return None
