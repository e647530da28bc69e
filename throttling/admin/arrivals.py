from collections.abc import Iterator
from typing import Any

from django.contrib import admin
from django.contrib.admin.views.main import ChangeList
from django.db.models import Q, QuerySet, prefetch_related_objects
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from unfold.decorators import action, display

from core.admin import ExportingAdmin
from core.admin.base import OrderedPaginator
from core.db import bulk
from core.text.emails import normalize_email
from reputation.models import HubSpotSend
from sentinel.selectors.workflows import names_of
from throttling.admin import arrival_filters, listing, verifying
from throttling.admin.triage import open_preview
from throttling.models import Arrival, Triage
from throttling.models.arrivals import ArrivalQuerySet
from throttling.rules.outcomes import HELD, OUTCOMES, Reason, State
from throttling.selectors import arrivals_url, refusals, wording

OUTCOME_COLORS = {
    **dict.fromkeys(OUTCOMES.values(), "danger"),
    **{state.label: "warning" for state in HELD},
    State.QUEUED.label: "info",
    State.RELEASING.label: "info",
    State.ALLOWED.label: "success",
}
# The first two are the names that HubSpot's import recognizes.
EXPORTED = {
    "Record ID": "contact_id",
    "Email": "email",
    "Gate": "gate__key",
    "Workflow": "workflow_id",
    "Outcome": "outcome",
    "Arrived": "received_at",
    "Let through": "sent_at",
}


@admin.register(Arrival)
class ArrivalAdmin(ExportingAdmin):
    list_display = ["contact", "result", "gate", "workflow", "received_at"]
    list_filter = arrival_filters.FILTERS
    export_name = "arrivals.csv"
    list_before_template = "throttling/arrivals.html"
    paginator = OrderedPaginator
    list_select_related: list[str] = []
    sortable_by: list[str] = []
    search_fields = ["email"]
    search_help_text = "Email, HubSpot id or execution id"
    verify = verifying.verify
    put_in_list = listing.put_in_list
    actions = ["release", "discard", "verify", "put_in_list"]
    fields = readonly_fields = [
        "person",
        "result",
        "story",
        "gate",
        "workflow",
        "action_id",
        "enrollment",
        "received_at",
        "deadline",
        "incident",
        "triage",
        "callback_id",
    ]
    when_empty = "Every contact that reaches a gate appears here. Add the gate action to a workflow to start."

    def get_changelist_instance(self, request: HttpRequest) -> ChangeList:
        changelist = super().get_changelist_instance(request)
        # Not a join, which would give the planner more ways to miss the index that a filter leads with.
        prefetch_related_objects(list(changelist.result_list), "gate")
        names = names_of(arrival.workflow_id for arrival in changelist.result_list)
        for arrival in changelist.result_list:
            arrival.workflow_names = names
        return changelist

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"not_sent_lists": refusals.recent_lists(now=timezone.now())})

    def get_ordering(self, request: HttpRequest) -> list[Any]:
        return arrival_filters.ordering(request)

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        if term := search_term.strip():
            queryset = queryset.filter(
                Q(email=normalize_email(term)) | Q(contact_id=term) | Q(callback_id=term)
            )
        return queryset, False

    def export_table(self, rows: QuerySet[Any]) -> tuple[list[str], Iterator[Any]]:
        """To import into a HubSpot list and enroll again."""
        return list(EXPORTED), bulk.read(rows.exclude(contact_id="").values_list(*EXPORTED.values()))

    def contact(self, arrival: Arrival) -> str:
        return arrival.email or arrival.contact_id or "Erased"

    @display(description="Contact")
    def person(self, arrival: Arrival) -> str:
        if not arrival.contact_id:
            return self.contact(arrival)
        lookup = reverse("console:lookup", query={"q": arrival.contact_id})
        return format_html('<a class="link" href="{}">{}</a>', lookup, self.contact(arrival))

    @display(description="Outcome", label=OUTCOME_COLORS)
    def result(self, arrival: Arrival) -> str:
        if arrival.watched_reason:
            return f"Let through, would have stopped: {Reason(arrival.watched_reason).label.lower()}"
        return OUTCOMES[arrival.outcome]

    @display(description="What happened")
    def story(self, arrival: Arrival) -> str:
        send = HubSpotSend.objects.filter(arrival_id=arrival.pk).first()
        return wording.sentence(arrival, send=send, now=timezone.now())

    def enrollment(self, arrival: Arrival) -> str:
        return "Repeat" if arrival.is_repeat else "First"

    def workflow(self, arrival: Arrival) -> str:
        if not arrival.workflow_id:
            return "Not named"
        url = arrivals_url(workflow=arrival.workflow_id)
        names = getattr(arrival, "workflow_names", None) or names_of([arrival.workflow_id])
        return format_html('<a class="link" href="{}">{}</a>', url, names[arrival.workflow_id])

    @action(description="Release from quarantine…", permissions=["operate"])
    def release(self, request: HttpRequest, arrivals: ArrivalQuerySet) -> HttpResponseBase:
        return open_preview(request, Triage.Action.RELEASE, arrivals, scope="Selected from the arrivals list")

    @action(description="Discard held contacts…", permissions=["operate"])
    def discard(self, request: HttpRequest, arrivals: ArrivalQuerySet) -> HttpResponseBase:
        return open_preview(request, Triage.Action.DISCARD, arrivals, scope="Selected from the arrivals list")
