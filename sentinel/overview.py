from datetime import datetime

from django.template.defaultfilters import pluralize
from django.urls import reverse

from core.reports import Chart, Figure, Notice
from sentinel.models import Incident, WatchedWorkflow
from sentinel.selectors import workflows


def notices(*, now: datetime) -> list[Notice]:
    live = Incident.objects.filter(closed_at=None).select_related("workflow").order_by("opened_at")
    found = [incident_notice(incident) for incident in live]
    if unprotected := list(workflows.unprotected().only("name").order_by("name")):
        found.append(
            Notice(
                "warning",
                f"{len(unprotected):,} workflow{pluralize(unprotected)} can send email without a gate",
                workflows.name_some(unprotected),
                workflows.list_url(attention="unprotected"),
            )
        )
    return found


def figures(*, now: datetime) -> list[Figure]:
    if not (watched := WatchedWorkflow.objects.count()):
        return []
    live = Incident.objects.filter(closed_at=None)
    return [
        Figure(
            "Open incidents",
            live.count(),
            reverse("admin:sentinel_incident_changelist", query={"live": "yes"}),
        ),
        Figure("Watched workflows", watched, workflows.list_url()),
    ]


def charts(*, now: datetime) -> list[Chart]:
    return []  # Each workflow's page has its own.


def incident_notice(incident: Incident) -> Notice:
    return Notice(
        "danger" if incident.state == Incident.State.OPEN else "warning",
        f"{incident.get_state_display()} incident: {incident.subject}",
        f"It crossed the threshold of {incident.threshold.in_words}. Nothing resumes until a person decides.",
        incident.get_absolute_url(),
    )
