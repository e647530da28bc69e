"""What operators are told about workflows."""

from collections import defaultdict
from datetime import datetime

from core.alerts.kinds import Condition, Event, Message, condition
from core.text.rates import span_in_words
from sentinel.hubspot import editor_url
from sentinel.models import Incident, IncidentEvent, SentinelPolicy, TurnOff, WatchedWorkflow
from sentinel.rules.polling import Unknown
from sentinel.selectors import workflows

# Their causes are not stored, so each is reported whenever it is met.
burst = Condition("sentinel.burst")
sync_failing = Condition("sentinel.sync_failing")

# Someone may have meant these, so a dismissal is final.
altered = Event("sentinel.altered")
unprotected = Event("sentinel.unprotected")


@condition("sentinel.incident", level="danger")
def live_incident(now: datetime) -> dict[int, Message]:
    breaches = IncidentEvent.objects.filter(is_breach=True, incident__closed_at=None)
    latest = breaches.select_related("incident__workflow").order_by("incident", "-pk").distinct("incident")
    return {breach.incident_id: about_breach(breach) for breach in latest}


def about_breach(breach: IncidentEvent) -> Message:
    incident = breach.incident
    again = " again" if breach.at > incident.opened_at else ""
    title = f"Threshold crossed{again}, {breach.title.lower()}: {incident.subject}"
    if incident.state == Incident.State.ACKNOWLEDGED:
        detail = f"{breach.detail} The incident has been acknowledged."
        return Message(title, detail, incident.get_absolute_url(), level="warning")
    return Message(title, breach.detail, incident.get_absolute_url())


@condition("sentinel.still_on", level="danger")
def still_on(now: datetime) -> dict[str, Message]:
    return {
        failed.workflow_id: Message(
            f"Could not turn off a workflow: {failed.workflow}",
            f"Turn it off by hand in HubSpot. {failed.problem}",
            link_to_edit(failed.workflow),
        )
        for failed in TurnOff.objects.filter(state=TurnOff.State.FAILED).select_related("workflow")
    }


@condition("sentinel.unknown")
def rate_unknown(now: datetime) -> dict[str, Message]:
    """One alert for all that became unknown at the same poll, however the reason changes afterwards."""
    after = SentinelPolicy.load().unknown_after
    groups: dict[str, dict[str, list[WatchedWorkflow]]] = defaultdict(lambda: defaultdict(list))
    unknown = workflows.unknown().exclude(unknown_reason=Unknown.WITHDRAWN)  # That has an alert of its own.
    for workflow in unknown.filter(unknown_since__lte=now - after).order_by("name"):
        groups[str(workflow.unknown_since)][Unknown(workflow.unknown_reason).label].append(workflow)
    return {
        since: Message(
            f"Enrollment rates have been unknown for over {span_in_words(after)}",
            "A runaway would go unnoticed, because "
            + ", and because ".join(f"{why}: {workflows.name_some(named)}" for why, named in reasons.items())
            + ". A workflow with a gate needs no polling.",
            workflows.list_url(attention="unknown"),
        )
        for since, reasons in groups.items()
    }


def link_to_edit(workflow: WatchedWorkflow) -> str:
    return editor_url(workflow.pk) or workflow.get_absolute_url()
