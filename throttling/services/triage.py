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
from throttling.rules.outcomes import HELD, State
from throttling.services import counts, holds, transitions
from throttling.services.gates import RELEASE_TASK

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


@transaction.atomic
def advance(*, triage_id: int) -> bool:
    """Do one chunk of a live action, or else end it if it is over. Returns whether there was a chunk."""
    live = Triage.objects.filter(pk=triage_id, state__in=Triage.LIVE)
    if not (triage := live.defer("arrival_ids").select_for_update().first()):
        return False
    if triage.state == Triage.State.RUNNING and triage.position < triage.total:
        _act_on_chunk(triage)
    elif triage.state == Triage.State.RUNNING or not _undo_chunk(triage):
        _finish_if_done(triage)
        return False
    wake(RELEASE_TASK)
    return True


def _act_on_chunk(triage: Triage) -> None:
    row = Triage.objects.filter(pk=triage.pk)
    ids = row.values_list(f"arrival_ids__{triage.position}_{triage.position + holds.CHUNK}", flat=True).get()
    counts.lock_sending()
    if triage.action == Triage.Action.DISCARD:
        changed = transitions.discard(Arrival.objects.by_id(ids), triage, now=timezone.now())
    else:
        changed = transitions.release_quarantined(Arrival.objects.by_id(ids), triage)
    row.update(position=triage.position + len(ids), changed=F("changed") + changed)


def _undo_chunk(triage: Triage) -> int:
    counts.lock_sending()
    return holds.hold_again(triage)


def _finish_if_done(triage: Triage) -> None:
    under_way = Arrival.objects.under_way(triage)
    # A call in flight may fail, and its contacts must then be held again too.
    if triage.state == Triage.State.STOPPING and not under_way.exclude(state=State.REFUSED).exists():
        state = Triage.State.STOPPED
    elif triage.state == Triage.State.RUNNING and not under_way.exists():
        state = Triage.State.DONE
    else:
        return
    Triage.objects.filter(pk=triage.pk).update(state=state, finished_at=timezone.now(), arrival_ids=[])
    audit.record(triage, state.label)
