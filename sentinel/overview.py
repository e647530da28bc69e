from datetime import datetime

from django.template.defaultfilters import pluralize
from django.urls import reverse

from core.reports import Chart, Figure, Notice
from sentinel.models import Incident, WatchedWorkflow
from sentinel.selectors import coverage, workflows


def notices(*, now: datetime) -> list[Notice]:
    busiest = coverage.ungated().order_by(coverage.BUSIEST_FIRST, "workflow__name")
    if not (count := len(senders := busiest.values_list("workflow__name", flat=True))):
        return []
    names = list(dict.fromkeys(senders))
    title = f"{count:,} email{pluralize(count)} can be sent without a gate"
    url = coverage.list_url(state="ungated", workflow__is_enabled__exact="1")
    return [Notice("warning", title, f"In {workflows.name_some(names)}", url)]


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
