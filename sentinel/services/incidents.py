"""An incident's life: opened by a breach, closed only by a person."""

from datetime import datetime

from django.db import transaction

from core import audit
from core.alerts import clear_alert, raise_alert
from core.rates import span_in_words
from sentinel.models import Incident, Meter
from sentinel.models.meters import ACCOUNT
from sentinel.rules.thresholds import Limit, OnBreach
from sentinel.services import meters, turning_off


def open_incident(*, key: str, limit: Limit, source: Incident.Source, now: datetime) -> Incident:
    """Open the incident and store its alert. The caller holds the lock on this key's meter."""
    rate = limit.rate
    incident = Incident.objects.create(workflow_id=key or None, source=source, threshold=rate, opened_at=now)
    Meter.objects.filter(kind=Meter.Kind.ENROLLMENT, key=key).update(incident=incident)
    breach = f"more than {rate.count:,} enrollments in {span_in_words(rate.window)}"
    response = _describe_response(limit, source)
    incident.events.create(at=now, title=breach.capitalize(), detail=response)
    audit.record(incident, "Opened", reason=breach.capitalize())
    raise_alert(
        cause=_cause(incident),
        title=f"Threshold crossed, {breach}: {incident.subject}",
        detail=response,
        link=incident.get_absolute_url(),
    )
    if limit.on_breach == OnBreach.TURN_OFF and incident.workflow:
        turning_off.request(workflow=incident.workflow, by="the sentinel", now=now)
    return incident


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
    meter = meters.lock_enrollments(key=incident.workflow_id or ACCOUNT)
    state = Incident.State.FALSE_ALARM if false_alarm else Incident.State.RESOLVED
    if not Incident.objects.filter(pk=incident.pk, closed_at=None).update(state=state, closed_at=now):
        return False
    meter.incident, meter.baseline = None, meter.total
    meter.save(update_fields=["incident", "baseline"])
    verb = "Marked as a false alarm" if false_alarm else "Resolved"
    incident.events.create(at=now, title=f"{verb} by {by}", detail=note)
    if false_alarm:
        turning_off.call_off(incident=incident, now=now)
    clear_alert(cause=_cause(incident))
    return True


def _cause(incident: Incident) -> str:
    return f"sentinel.incident:{incident.pk}"
