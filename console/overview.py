"""Gathers what each feature has to report, and adds what concerns the installation as a whole."""

from dataclasses import dataclass
from datetime import datetime
from types import ModuleType
from typing import get_args

from django.urls import reverse

import enrichment.overview
import paging.overview
import sentinel.overview
import suppression.overview
import throttling.overview
from console import health
from core.models import Alert
from core.reports import Chart, Figure, Level, Notice
from portal.client import is_connected
from throttling.models import Gate

SECTIONS: dict[str, tuple[ModuleType, ...]] = {
    "Sending": (throttling.overview, suppression.overview),
    "Workflows": (sentinel.overview,),
    "Enrichment": (enrichment.overview,),
    "Imports": (paging.overview,),
}
MOST_ALERTS = 5


@dataclass(frozen=True)
class Section:
    title: str
    figures: list[Figure]
    charts: list[Chart]


def notices(*, now: datetime) -> list[Notice]:
    """The gravest first."""
    found = _about_the_installation(now)
    found += [notice for modules in SECTIONS.values() for each in modules for notice in each.notices(now=now)]
    found += _open_alerts(already_linked={notice.url for notice in found})
    return sorted(found, key=lambda notice: get_args(Level).index(notice.level))


def sections(*, now: datetime) -> list[Section]:
    """Without the features that are not in use."""
    gathered = [
        Section(
            title,
            [figure for module in modules for figure in module.figures(now=now)],
            [chart for module in modules for chart in module.charts(now=now)],
        )
        for title, modules in SECTIONS.items()
    ]
    return [section for section in gathered if section.figures or section.charts]


def _about_the_installation(now: datetime) -> list[Notice]:
    setup, found = reverse("console:setup"), []
    if problems := health.problems(now=now):
        detail = "\n".join(problem.detail for problem in problems)
        found.append(Notice("danger", "Background work has stopped", detail, setup))
    advice = "The Setup page takes you from here to a first protected workflow."
    if not is_connected():
        found.append(Notice("warning", "HubSpot is not connected yet", advice, setup))
    elif not Gate.objects.exists():
        found.append(Notice("info", "There is no send gate yet", advice, setup))
    return found


def _open_alerts(*, already_linked: set[str]) -> list[Notice]:
    # Many troubles lead to Setup, so sharing that link does not make two of them the same.
    repeated = already_linked - {"", reverse("console:setup")}
    alerts = Alert.objects.filter(cleared_at=None).exclude(link__in=repeated).order_by("-pk")
    newest = list(alerts[: MOST_ALERTS + 1])
    found = [
        Notice("warning", alert.title, alert.detail, reverse("admin:core_alert_change", args=[alert.pk]))
        for alert in newest[:MOST_ALERTS]
    ]
    if len(newest) > MOST_ALERTS:
        everything = f"{reverse('admin:core_alert_changelist')}?state=open"
        found.append(Notice("warning", "More alerts are open", url=everything))
    return found
