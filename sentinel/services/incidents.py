"""An incident's life: opened by a breach, closed only by a person."""

from datetime import datetime

from django.db import transaction

from core import audit
from core.alerts.kinds import clear_alert, raise_alert
from core.text.rates import span_in_words
from sentinel.models import Incident, RunningCount
from sentinel.models.counts import ACCOUNT
from sentinel.rules.thresholds import Limit, OnBreach
from sentinel.services import running_counts, turning_off


def open_incident(*, key: str, limit: Limit, source: Incident.Source, now: datetime) -> Incident:
    """Open the incident and store its alert. The caller holds the lock on this key's count."""
    incident = Incident.objects.create(
        workflow_id=key or None, source=source, threshold=limit.rate, opened_at=now, last_breach_at=now
    )
    RunningCount.objects.filter(kind=RunningCount.Kind.ENROLLMENT, key=key).update(incident=incident)
    audit.record(incident, "Opened", reason=_describe_breach(limit).capitalize())
    _respond(incident, "Threshold crossed", limit=limit, source=source, now=now)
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
        clear_alert(cause=_cause(incident))
        _respond(incident, "Threshold crossed again", limit=limit, source=source, now=now)


def _respond(
    incident: Incident, headline: str, *, limit: Limit, source: Incident.Source, now: datetime
) -> None:
    breach, response = _describe_breach(limit), _describe_response(limit, source)
    incident.events.create(at=now, title=breach.capitalize(), detail=response)
    raise_alert(
        cause=_cause(incident),
        title=f"{headline}, {breach}: {incident.subject}",
        detail=response,
        link=incident.get_absolute_url(),
    )
    if limit.on_breach == OnBreach.TURN_OFF and incident.workflow:
        turning_off.request(workflow=incident.workflow, by="the sentinel", now=now)


def _describe_breach(limit: Limit) -> str:
    return f"more than {limit.rate.count:,} enrollments in {span_in_words(limit.rate.window)}"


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


@transaction.atomic
def acknowledge(*, incident: Incident, by: str, note: str = "", now: datetime) -> bool:
    """Say that someone is on it; holding goes on. Returns False if the incident was not open."""
    still_open = Incident.objects.filter(pk=incident.pk, state=Incident.State.OPEN)
    if not still_open.update(state=Incident.State.ACKNOWLEDGED):
        return False
    incident.events.create(at=now, title=f"Acknowledged by {by}", detail=note)
    return True


@transaction.atomic
def close(*, incident: Incident, false_alarm: bool = False, by: str, note: str = "", now: datetime) -> bool:
    """Stop holding new arrivals and count them from zero. Those already held stay held.

    Returns False if the incident was closed already.
    """
    running = running_counts.lock_enrollments(key=incident.workflow_id or ACCOUNT)
    state = Incident.State.FALSE_ALARM if false_alarm else Incident.State.RESOLVED
    if not Incident.objects.filter(pk=incident.pk, closed_at=None).update(state=state, closed_at=now):
        return False
    running.incident, running.baseline = None, running.total
    running.save(update_fields=["incident", "baseline"])
    verb = "Marked as a false alarm" if false_alarm else "Resolved"
    incident.events.create(at=now, title=f"{verb} by {by}", detail=note)
    if false_alarm:
        turning_off.call_off(incident=incident, now=now)
    clear_alert(cause=_cause(incident))
    return True


def _cause(incident: Incident) -> str:
    return f"sentinel.incident:{incident.pk}"
