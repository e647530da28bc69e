"""A preview, in the operator's words."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from django.utils.html import format_html

from core.reports import Figure, Notice
from paging.models import Row, Source
from paging.services.preview import FirstPage, PreviewRow
from sentinel.rules.protection import Protection

FORECASTS = {
    Row.State.CREATED: "Create",
    Row.State.UPDATED: "Change",
    Row.State.UNCHANGED: "Leave as it is",
    Row.State.SKIPPED: "Skip",
    Row.State.REJECTED: "Reject",
    Row.State.PENDING: "Not compared",
}
PROTECTION: dict[str, str] = {
    Protection.PROTECTED: "A gate paces its email.",
    Protection.UNPROTECTED: "No gate protects it.",
    Protection.WATCH_ONLY: "Its gate only watches, and lets everyone through.",
}


def preview_context(source: Source, seen: FirstPage) -> dict[str, Any]:
    names = [name for name in source.mapped_properties if name != source.id_property]
    counts = Counter(row.state for row in seen.rows)
    return {
        "preview": seen,
        "lines": list(_warnings(source, seen)),
        "figures": [Figure(label, counts[state], "") for state, label in FORECASTS.items() if counts[state]],
        "header": ["Would", source.id_property, *names, "Why"],
        "rows": [
            [FORECASTS[row.state], row.key, *(_cell(row, name) for name in names), row.reason]
            for row in seen.rows
        ],
    }


def _warnings(source: Source, seen: FirstPage) -> Iterator[Notice]:
    if seen.hubspot_problem:
        yield Notice("danger", "The rows could not be compared with HubSpot", seen.hubspot_problem)
    for workflow in seen.workflows_at_risk:
        triggers = ", ".join(name for name in source.mapped_properties if name in workflow.trigger_properties)
        protection = PROTECTION.get(workflow.protection, "No gate is known to protect it.")
        yield Notice(
            "warning" if workflow.protection == Protection.PROTECTED else "danger",
            f"This import can enroll contacts in “{workflow}”, which sends email",
            f"It is triggered by {triggers}, which this import writes. {protection}",
            workflow.get_absolute_url(),
        )


def _cell(row: PreviewRow, name: str) -> str:
    value = row.values.get(name, "")
    if name not in row.replaced:
        return value
    return format_html('<span class="subtle">{} →</span> <b>{}</b>', row.replaced[name] or "blank", value)
