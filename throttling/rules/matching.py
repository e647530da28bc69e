"""Which of HubSpot's SENT events are the emails that a gate let through."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

MATCH_WITHIN = timedelta(days=1)
CLOCK_SKEW = timedelta(seconds=2)


class Grant(NamedTuple):
    arrival_id: int
    first_at: datetime
    last_at: datetime

    def explains(self, sent_at: datetime) -> bool:
        return self.first_at - CLOCK_SKEW <= sent_at <= self.last_at + MATCH_WITHIN


def match_sends(sent: Sequence[datetime], grants: Sequence[Grant]) -> list[int | None]:
    """For one address's events, oldest first, the arrival behind each. No grant explains two.

    The closest grant is the likeliest. Where that choice would leave an email counted twice, as behind a
    long delay step, the oldest grants go first, which matches as many as can be matched.
    """
    closest, oldest = _pair(sent, grants, max), _pair(sent, grants, min)
    return closest if closest.count(None) <= oldest.count(None) else oldest


def _pair(
    sent: Sequence[datetime], grants: Sequence[Grant], choose: Callable[..., Grant | None]
) -> list[int | None]:
    free, matched = list(grants), []
    for at in sent:
        grant = choose((each for each in free if each.explains(at)), key=attrgetter("last_at"), default=None)
        if grant:
            free.remove(grant)
        matched.append(grant.arrival_id if grant else None)
    return matched
