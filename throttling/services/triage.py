"""Releasing and discarding held contacts: previewed, then carried out in the background."""

from datetime import datetime

from django.db import transaction
from django.db.models import F, Max
from django.utils import timezone

from core import audit
from core.work.wake import wake
from sentinel.models import Incident
from throttling.models import Arrival, Triage
from throttling.models.arrivals import ArrivalQuerySet
from throttling.rules.outcomes import HELD, Reason, State
from throttling.services import counts, transitions
from throttling.services.gates import RELEASE_TASK
from throttling.services.release import moves

TASK = "throttling.run_triage"
TRIAL_SIZE = 100
MOST_CONTACTS = 250_000

# Any hold can be discarded. Only quarantine needs a release: the rest go when they may.
_ACTS_ON: dict[str, tuple[State, ...]] = {
    Triage.Action.DISCARD: HELD,
    Triage.Action.RELEASE: (State.QUARANTINED,),
}


def eligible(arrivals: ArrivalQuerySet, action: str) -> ArrivalQuerySet:
    return arrivals.unanswered().filter(state__in=_ACTS_ON[action])


def preview(
    *, action: str, arrivals: ArrivalQuerySet, scope: str, now: datetime, trial: bool = False
) -> Triage:
    """Fix which contacts the action will cover, changing none. A trial is spread across the whole group."""
    ids = list(eligible(arrivals, action).order_by("pk").values_list("pk", flat=True)[:MOST_CONTACTS])
    ids = spread(ids, TRIAL_SIZE) if trial else ids
    return Triage.objects.create(
        action=action,
        scope=scope,
        arrival_ids=ids,
        total=len(ids),
        cleared_through=Incident.objects.aggregate(latest=Max("pk", default=0))["latest"],
        created_at=now,
    )


def spread(ids: list[int], count: int) -> list[int]:
    """At most `count` of them, evenly spaced."""
    return ids if len(ids) <= count else [ids[place * len(ids) // count] for place in range(count)]


@transaction.atomic
def start(*, triage: Triage, by: str, reason: str) -> bool:
    """Returns False if it had been started already."""
    previewed = Triage.objects.filter(pk=triage.pk, state=Triage.State.PREVIEW)
    wake(TASK)
    return bool(previewed.update(state=Triage.State.RUNNING, started_by=by, reason=reason))


@transaction.atomic
def stop(*, triage: Triage) -> bool:
    """Those whom HubSpot has not been told about are held again. Returns False if it was not running."""
    running = Triage.objects.filter(pk=triage.pk, state=Triage.State.RUNNING)
    wake(TASK)
    return bool(running.update(state=Triage.State.STOPPING))


def work_through() -> None:
    """Take every live action as far as it can go now. Any number of workers may run this at once."""
    live = Triage.objects.filter(state__in=[Triage.State.RUNNING, Triage.State.STOPPING]).order_by("pk")
    for triage in live.defer("arrival_ids"):
        while _step(triage):
            wake(RELEASE_TASK)
        _finish_if_done(triage)


@transaction.atomic
def _step(triage: Triage) -> bool:
    """Returns whether it did anything."""
    counts.lock_sending()
    triage.refresh_from_db(fields=["state", "position"])
    row = Triage.objects.filter(pk=triage.pk)
    if triage.state == Triage.State.STOPPING:
        return bool(moves.hold_again(triage))
    if triage.state != Triage.State.RUNNING or triage.position >= triage.total:
        return False
    ids = triage.arrival_ids[triage.position : triage.position + moves.CHUNK]
    # By key alone: given a state too, PostgreSQL reads every hold of a fresh blow-out for each chunk.
    states = Arrival.objects.filter(pk__any=ids).values_list("pk", "state")
    arrivals = Arrival.objects.filter(
        pk__any=[pk for pk, state in states if state in _ACTS_ON[triage.action]]
    )
    if triage.action == Triage.Action.DISCARD:
        changed = transitions.refuse_held(
            arrivals, reason=Reason.DISCARDED, now=timezone.now(), triage=triage
        )
    else:
        changed = arrivals.update(
            state=State.QUEUED,
            reason=Reason.RATE_LIMITED,
            cleared_through=triage.cleared_through,
            triage=triage,
        )
    row.update(position=triage.position + len(ids), changed=F("changed") + changed)
    return True


def _finish_if_done(triage: Triage) -> None:
    under_way = Arrival.objects.under_way(triage)
    # A call in flight may fail, and its contacts must then be held again too.
    if triage.state == Triage.State.STOPPING and not under_way.exclude(state=State.REFUSED).exists():
        state = Triage.State.STOPPED
    elif triage.state == Triage.State.RUNNING and not under_way.exists():
        state = Triage.State.DONE
    else:
        return
    still = Triage.objects.filter(pk=triage.pk, state=triage.state)
    if still.update(state=state, finished_at=timezone.now(), arrival_ids=[]):
        audit.record(triage, state.label)
