"""Alerts about holds that need a person: a queue too slow for its deadlines, and a waiting quarantine."""

from datetime import datetime, timedelta

from django.db.models import Count, Min
from django.urls import reverse

from core.alerts.kinds import clear_alert, raise_alert
from core.models import Alert
from throttling import selectors
from throttling.models import Arrival
from throttling.rules.outcomes import State
from throttling.selectors import Backlog

# The queue is checked at this many places, evenly spread.
CHECKS = 100
DAY = timedelta(days=1)
PREFIX = "throttling.backlog:"


def watch_backlogs(*, now: datetime) -> None:
    """Raise what applies now, and clear what no longer does."""
    open_causes = Alert.objects.filter(kind__startswith=PREFIX, cleared_at=None).values_list(
        "kind", flat=True
    )
    causes = set()
    if Arrival.objects.held().order_by("state", "due_at").first():
        for backlog in selectors.backlogs(now=now).values():
            causes |= _warn_of_expiry(backlog)
        causes |= _remind_of_quarantine(now)
    for cause in set(open_causes) - causes:
        clear_alert(cause=cause)


def expiring_before_their_turn(backlog: Backlog) -> int:
    """About how many of the queue will not be reached in time, were nothing paused."""
    if not backlog.queued:
        return 0
    queue = Arrival.objects.in_line(backlog.gate.pk)
    deadlines = list(filter(None, queue.values_list("deadline", flat=True)))
    stride, late = -(-len(deadlines) // CHECKS) or 1, 0
    for start in range(0, len(deadlines), stride):
        group = deadlines[start : start + stride]
        # Those who expire give up their places to the ones behind.
        if backlog.turn_at(start + len(group) - late) >= group[-1]:
            late += len(group)
    return late


def _warn_of_expiry(backlog: Backlog) -> set[str]:
    gate, now = backlog.gate, backlog.turnstile.now
    late = expiring_before_their_turn(backlog)
    advice = "Raise its caps, widen its hours, or discard contacts who need no email."
    if not late and backlog.held.total():
        stuck = selectors.about_to_expire(now=now).filter(gate=gate)
        late = (stuck if backlog.turnstile.is_paused else stuck.exclude(state=State.QUEUED)).count()
        advice = "They are paused, quarantined, over the frequency cap, or in a workflow that is off."
    if not late:
        return set()
    cause = f"{PREFIX}expiry:{gate.pk}"
    raise_alert(
        cause=cause,
        title=f"Held contacts will expire before their turn at gate {gate}",
        detail=f"About {late:,} of {backlog.held.total():,} will move on without their email. {advice}",
        link=gate.get_absolute_url(),
    )
    return {cause}


def _remind_of_quarantine(now: datetime) -> set[str]:
    causes = set()
    quarantined = Arrival.objects.quarantined()
    groups = quarantined.values_list("incident", "incident__opened_at").annotate(Count("pk"), Min("deadline"))
    for incident_id, opened_at, count, deadline in groups:
        if days := (now - opened_at) // DAY:
            causes.add(cause := f"{PREFIX}quarantine:{incident_id}:{days}")
            if not Alert.objects.filter(kind=cause).exists():  # One a day, also if it was dismissed.
                raise_alert(
                    cause=cause,
                    title=f"{count:,} contacts are still in quarantine after incident {incident_id}",
                    detail=f"Release or discard them. The first expires in {(deadline - now) // DAY} days.",
                    link=f"{reverse('admin:throttling_triage')}?incident={incident_id}",
                )
    return causes
