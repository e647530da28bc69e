from django.contrib import admin
from django.template.defaultfilters import pluralize
from django.utils.html import format_html, format_html_join
from unfold.decorators import display

from core.admin import RecordAdmin
from portal import versions
from sentinel.models import Finding, WatchedWorkflow
from sentinel.rules.audit import FIXED_AT_THE_GATE
from sentinel.selectors import workflows
from sentinel.selectors.protection import gate_links, is_unread, known_gates


@admin.register(Finding)
class FindingAdmin(RecordAdmin):
    list_display = ["workflow_link", "severity", "problem", "how_to_fix", "is_on"]
    list_display_links = None
    list_filter = ["risk", "workflow__is_enabled"]
    list_select_related = ["workflow"]
    ordering = ["risk", "-workflow__is_enabled", "workflow__name"]
    search_fields = ["workflow__name", "=workflow__id"]
    search_help_text = "Search by a workflow's name or id."
    fields = readonly_fields = ["workflow_link", "problem", "how_to_fix", "found_at"]

    def when_empty(self) -> str:  # type: ignore[override]
        """The template calls it."""
        if versions.is_withdrawn(versions.WORKFLOWS):
            return "The risks are unknown: HubSpot has withdrawn its API for workflows."
        if not WatchedWorkflow.objects.exclude(is_unread()).exists():
            return "The risks are unknown: no workflow could be read yet. Look at Watched workflows."
        if unread := workflows.unaudited().count():
            return (
                f"The risks of {unread:,} workflow{pluralize(unread)} are unknown, for lack of a reading: "
                "look at Watched workflows. None was found in the others."
            )
        return "No risk was found. Each workflow is audited within a minute of being edited in HubSpot."

    @display(description="Workflow")
    def workflow_link(self, finding: Finding) -> str:
        return format_html(
            '<a class="link" href="{}">{}</a>', finding.workflow.get_absolute_url(), finding.workflow
        )

    @display(label={"High": "danger", "Medium": "warning"})
    def severity(self, finding: Finding) -> str:
        return "High" if finding.is_severe else "Medium"

    def problem(self, finding: Finding) -> str:
        return str(finding)

    def how_to_fix(self, finding: Finding) -> str:
        links = gate_links(finding.workflow, known_gates()) if finding.risk in FIXED_AT_THE_GATE else {}
        link = ' <a class="link" href="{1}">Open the gate “{0}”.</a>'
        return format_html("{}{}", finding.fix, format_html_join("", link, links.items()))

    @display(description="Turned on", boolean=True)
    def is_on(self, finding: Finding) -> bool | None:
        return finding.workflow.is_enabled
