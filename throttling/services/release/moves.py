"""Moves held contacts between states as deadlines pass, incidents open and workflows go off and on."""

from collections import defaultdict
from datetime import datetime

from django.db.models import Case, F, Q, Value, When

from sentinel.selectors.holding import holding_incidents, workflows_turned_off
from throttling.models import Arrival, Gate, Triage
from throttling.models.arrivals import ArrivalQuerySet
from throttling.rules.outcomes import HELD, Reason, State
from throttling.services import transitions

# Arrivals wait while the sending lock is held, so one transaction moves no more than this of a kind.
CHUNK = 500


def sort_holds(*, now: datetime) -> bool:
    """Call it under the sending lock. Returns whether all is sorted, so that the queues can be trusted."""
    stopping = Triage.objects.filter(state=Triage.State.STOPPING).only("action")
    return max(*map(hold_again, stopping), _move_due(now), *_quarantine(), _park()) < CHUNK


def unpark() -> bool:
    """Requeue the contacts of workflows that are on again. Returns whether any are left to move."""
    parked = Arrival.objects.filter(state=State.PARKED).exclude(workflow_id__in=workflows_turned_off())
    return _chunk(parked).update(state=State.QUEUED) == CHUNK


def hold_again(triage: Triage) -> int:
    """Take back some of what a stopped action did and HubSpot has not been told. Returns how many."""
    untold = Arrival.objects.under_way(triage).filter(finished_at=None, lease_token=None)
    is_discard = triage.action == Triage.Action.DISCARD
    untold = untold.filter(reason=Reason.DISCARDED) if is_discard else untold.held()
    was_quarantined = Q(incident__gt=F("cleared_through")) if is_discard else Q(incident__isnull=False)
    count = Arrival.objects.filter(pk__any=list(untold.values_list("pk", flat=True)[:CHUNK])).update(
        state=Case(When(was_quarantined, then=Value(State.QUARANTINED)), default=Value(State.QUEUED)),
        reason=Case(When(was_quarantined, then=Value(Reason.PAUSED)), default=Value(Reason.RATE_LIMITED)),
        cleared_through=F("cleared_through") if is_discard else 0,
        due_at=F("deadline"),
        ask_again_at=None,
        triage=None,
    )
    Triage.objects.filter(pk=triage.pk).update(changed=F("changed") - count)
    return count


def _move_due(now: datetime) -> int:
    """A hold is due at its deadline, when its rest is over, or when the worker releasing it has died."""
    due = Arrival.objects.filter(state__in=[*HELD, State.RELEASING], due_at__lte=now)
    if not (due_ids := list(due.order_by("state", "due_at").values_list("pk", flat=True)[:CHUNK])):
        return 0
    rows = Arrival.objects.filter(pk__any=due_ids)
    rows.filter(deadline__gt=now).update(
        state=State.QUEUED, due_at=F("deadline"), lease_token=None, ask_again_at=None
    )
    transitions.refuse_held(rows.filter(deadline__lte=now), reason=Reason.EXPIRED, now=now, lease_token=None)
    return len(due_ids)


def _quarantine() -> list[int]:
    """Those who were queued just before a workflow crossed its threshold are part of the same accident."""
    keys = defaultdict(list)
    for key, incident_id in holding_incidents().items():
        keys[incident_id].append(key)
    waiting = Arrival.objects.filter(state__in=[State.QUEUED, State.RESTING, State.PARKED])
    moved = []
    for incident_id, names in keys.items():
        gate_ids = list(Gate.objects.filter(key__in=names).values_list("pk", flat=True))
        theirs = Q(workflow_id__in=names) | Q(workflow_id="", gate__in=gate_ids)
        moved.append(
            _chunk(waiting.filter(theirs, cleared_through__lt=incident_id)).update(
                state=State.QUARANTINED,
                reason=Reason.PAUSED,
                incident=incident_id,
                due_at=F("deadline"),
                ask_again_at=None,
            )
        )
    return moved


def _park() -> int:
    """HubSpot skips the email of a contact who is released while their workflow is off."""
    if not (turned_off := workflows_turned_off()):
        return 0
    queued = Arrival.objects.filter(state=State.QUEUED, workflow_id__in=turned_off)
    return _chunk(queued).update(state=State.PARKED)


def _chunk(arrivals: ArrivalQuerySet) -> ArrivalQuerySet:
    # In the order of `arrival_held_by_workflow`, so that finding nothing costs one look at that index.
    first = arrivals.order_by("state", "workflow_id", "cleared_through").values_list("pk", flat=True)[:CHUNK]
    return Arrival.objects.filter(pk__any=list(first))
