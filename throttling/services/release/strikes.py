"""Finds a callback id that makes every call it is in fail, so that it stalls nobody behind it.

A call that fails while HubSpot is up earns each of its contacts a strike, and each strike halves the
calls that a contact may be in. An outage earns none, so it changes nobody's place in the queue.
"""

from datetime import datetime

from core.alerts.kinds import raise_alert
from core.work.backoff import backoff
from portal.calls import BLOCK_MARGIN
from portal.client import Api, HubSpot, Rejected, Unavailable
from portal.completions import BATCH_SIZE
from throttling.models import Arrival
from throttling.rules.decision import LONGEST_HOLD, Decision
from throttling.rules.outcomes import NOT_ACCEPTED, Reason, State
from throttling.services import transitions

# A contact with this many has failed in a call of its own.
OUT = BATCH_SIZE.bit_length()


def is_hubspot_up(hubspot: HubSpot) -> bool:
    """Asks with a call that completes nobody. A refusal of it is a sign of life too."""
    try:
        hubspot.post(Api.CALLBACKS.path("complete"), {"inputs": []})
    except Rejected:
        return True
    except Unavailable:
        return False
    return True


def largest_call(strikes: int) -> int:
    return max(BATCH_SIZE >> strikes, 1)


def strike(arrivals: list[Arrival], *, reason: str, now: datetime) -> None:
    """Those who are out wait beside the queue. The caller stores the rows."""
    for arrival in arrivals:
        arrival.strikes += 1
        if arrival.strikes >= OUT:
            _set_aside(arrival, now=now)
    if any(arrival.strikes == OUT for arrival in arrivals):
        raise_alert(
            cause="throttling.release_failing",
            title="HubSpot keeps failing on some held contacts",
            detail=f"{reason} The others go ahead of them, and they are tried again at growing intervals.",
            link=f"/admin/throttling/arrival/?show={NOT_ACCEPTED}",
        )


def _set_aside(arrival: Arrival, *, now: datetime) -> None:
    # Each try spends a slot, so the wait must come to outlast any cap's window.
    wait = backoff(arrival.strikes - OUT + 1, first=120, longest=LONGEST_HOLD.total_seconds())
    if arrival.state != State.REFUSED:
        transitions.hold(arrival, Decision(State.RESTING, Reason.RATE_LIMITED, now + wait))
        arrival.detail = NOT_ACCEPTED
    elif arrival.deadline and now < arrival.deadline + BLOCK_MARGIN:
        arrival.due_at = now + wait
    else:
        arrival.due_at = None  # HubSpot has ended the block itself.
