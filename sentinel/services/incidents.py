"""An incident's life: opened by a breach, closed only by a person."""

from datetime import datetime

from django.db import transaction

from core import audit
from core.text.rates import Rate, span_in_words
from sentinel import alerts
from sentinel.models import Incident, RunningCount
from sentinel.models.counts import ACCOUNT
from sentinel.rules.thresholds import Limit, OnBreach
from sentinel.selectors.limits import holder_of_threshold
from sentinel.services import running_counts, turning_off


def open_incident(*, key: str, limit: Limit, source: Incident.Source, now: datetime) -> Incident:
    """Open the incident and store its alert. The caller holds the lock on this key's count."""
    incident = Incident.objects.create(
        workflow_id=key or None, source=source, threshold=limit.rate, opened_at=now, last_breach_at=now
    )
    RunningCount.objects.filter(kind=RunningCount.Kind.ENROLLMENT, key=key).update(incident=incident)
    audit.record(incident, "Opened", reason=_describe_breach(limit))
    _respond(incident, limit=limit, source=source, now=now)
    return incident


def note_breach(
    *, incident_id: int, limit: Limit, source: Incident.Source, since: datetime, now: datetime
) -> None:
    """For arrivals over the threshold that a live incident does not hold. The caller holds the count's lock.

    After a quiet window they are a new runaway, which an incident that nobody closed must not hide.
    """
    incident = Incident.objects.get(pk=incident_id)
    Incident.objects.filter(pk=incident_id).update(last_breach_at=now)
    if since - incident.last_breach_at > limit.rate.window:
        alerts.live_incident.clear(subject=incident.pk)
        _respond(incident, limit=limit, source=source, now=now)


def _respond(incident: Incident, *, limit: Limit, source: Incident.Source, now: datetime) -> None:
    breach = incident.events.create(
        at=now, title=_describe_breach(limit), detail=_describe_response(limit, source), is_breach=True
    )
    alerts.live_incident.report(alerts.about_breach(breach), subject=incident.pk)
    if limit.on_breach == OnBreach.TURN_OFF and incident.workflow:
        turning_off.request(workflow=incident.workflow, by="the sentinel", now=now)


def _describe_breach(limit: Limit) -> str:
    return f"More than {limit.rate.count:,} enrollments in {span_in_words(limit.rate.window)}"


def _describe_response(limit: Limit, source: Incident.Source) -> str:
    if source == Incident.Source.POLL:
        response = (
            "Contacts that reach no gate cannot be held, and more may have enrolled: HubSpot's totals lag."
        )
    elif limit.holds:
        response = "Contacts are now held at the gate until a person decides. None is lost."
    else:
        response = "It is set to alert only, so contacts still pass, within the gate's caps."
    if limit.on_breach == OnBreach.TURN_OFF:
        response += " The workflow is being turned off in HubSpot."
    return response


def acknowledge(*, incident: Incident, by: str, note: str = "", now: datetime) -> bool:
    """Say that someone is on it; holding goes on. Returns False if the incident was not open."""
    still_open = Incident.objects.filter(pk=incident.pk, state=Incident.State.OPEN)
    with transaction.atomic():
        if not still_open.update(state=Incident.State.ACKNOWLEDGED):
            return False
        incident.events.create(at=now, title=f"Acknowledged by {by}", detail=note)
    alerts.live_incident.check()
    return True


@transaction.atomic
def close(
    *,
    incident: Incident,
    by: str,
    note: str = "",
    false_alarm: bool = False,
    new_threshold: Rate | None = None,
    now: datetime,
) -> bool:
    """Stop holding new arrivals and count them from zero. Those already held stay held.

    Returns False, and changes nothing, if the incident was closed already.
    """
    if new_threshold:  # First, since a workflow's row is locked before its count.
        holder = holder_of_threshold(incident)
        holder.threshold = new_threshold
        holder.save(update_fields=["threshold"])
    running = running_counts.lock_enrollments(key=incident.workflow_id or ACCOUNT)
    state = Incident.State.FALSE_ALARM if false_alarm else Incident.State.RESOLVED
    if not Incident.objects.filter(pk=incident.pk, closed_at=None).update(state=state, closed_at=now):
        transaction.set_rollback(True)
        return False
    running.incident, running.baseline = None, running.total
    running.save(update_fields=["incident", "baseline"])
    verb = "Marked as a false alarm" if false_alarm else "Resolved"
    incident.events.create(at=now, title=f"{verb} by {by}", detail=note)
    if false_alarm:
        turning_off.call_off(incident=incident, now=now)
    alerts.live_incident.clear(subject=incident.pk)
    return True
