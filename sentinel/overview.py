from datetime import datetime

from django.template.defaultfilters import pluralize
from django.urls import reverse

from core.reports import Chart, Figure, Notice
from sentinel.models import Incident, WatchedWorkflow
from sentinel.selectors import workflows


def notices(*, now: datetime) -> list[Notice]:
    if not (unprotected := list(workflows.unprotected().only("name").order_by("name"))):
        return []
    title = f"{len(unprotected):,} workflow{pluralize(unprotected)} can send email without a gate"
    return [
        Notice(
            "warning", title, workflows.name_some(unprotected), workflows.list_url(attention="unprotected")
        )
    ]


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
