"""What a decision does to an arrival's row, and what HubSpot is told about it."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from operator import attrgetter

from django.db.models import DateTimeField, F, Value
from django.db.models.functions import Greatest

from core.db import bulk
from portal.calls import Answer, Block
from portal.completions import block_grace
from throttling.models import Arrival
from throttling.models.arrivals import ArrivalQuerySet
from throttling.rules.contacts import Contact
from throttling.rules.decision import Decision, delay_minutes
from throttling.rules.outcomes import Reason, State
from throttling.selectors.histories import Sends

PROCEED = {"proceed": "true", "reason": Reason.OK.value, "delayMinutes": "0"}

_COLUMNS = [field.attname for field in Arrival._meta.concrete_fields if not field.db_returning]
# An erasure or a merge may rewrite these while a batch is being judged.
_IDENTITY = ("callback_id", "contact_id", "email")


def grace() -> timedelta:
    # `answered_at` is read before the commit, a little before the BLOCK answer leaves.
    return block_grace() + timedelta(milliseconds=500)


def contact_of(arrival: Arrival, *, suppressed: str | None, sends: Sends, incident_id: int = 0) -> Contact:
    return Contact(
        can_wait=arrival.can_wait,
        has_email=bool(arrival.email or suppressed),
        is_suppressed=bool(suppressed),
        is_quarantined=incident_id > arrival.cleared_through,
        step=arrival.step,
        sends=sends.before(arrival),
        slot_at=arrival.slot_at,
    )


def grant(arrival: Arrival, *, now: datetime, slot_at: datetime) -> None:
    arrival.first_sent_at = arrival.first_sent_at or now
    arrival.sent_at, arrival.slot_at, arrival.ask_again_at = now, slot_at, None


def hold(arrival: Arrival, decision: Decision) -> None:
    """The arrival has its deadline."""
    arrival.state, arrival.reason, arrival.ask_again_at = decision
    arrival.due_at = min(filter(None, (arrival.deadline, decision.eligible_at)))
    arrival.finished_at = arrival.lease_token = None


def refuse_held(arrivals: ArrivalQuerySet, *, reason: Reason, now: datetime, **changes: object) -> int:
    """End these holds. The release loop tells HubSpot."""
    due_at = Greatest(Value(now, DateTimeField()), F("answered_at") + grace())
    return arrivals.update(state=State.REFUSED, reason=reason, due_at=due_at, ask_again_at=None, **changes)


def outputs(arrival: Arrival, *, now: datetime) -> dict[str, str]:
    if arrival.state != State.REFUSED:
        return PROCEED
    minutes = delay_minutes(arrival.ask_again_at, now=now)
    return {"proceed": "false", "reason": str(arrival.reason), "delayMinutes": str(minutes)}


def answer(arrival: Arrival, *, now: datetime) -> Answer:
    if arrival.deadline and arrival.state not in (State.ALLOWED, State.REFUSED):
        return Block(arrival.deadline)
    return outputs(arrival, now=now)


def insert(arrivals: Iterable[Arrival]) -> None:
    bulk.insert(Arrival, _rows(arrivals, _COLUMNS))


def update(arrivals: Iterable[Arrival]) -> None:
    """Store rows that were read under the sending lock."""
    bulk.update(Arrival, _rows(arrivals, ["id", *(name for name in _COLUMNS if name not in _IDENTITY)]))


def _rows(arrivals: Iterable[Arrival], columns: Sequence[str]) -> list[bulk.Row]:
    values = attrgetter(*columns)
    return [dict(zip(columns, values(arrival), strict=True)) for arrival in arrivals]
