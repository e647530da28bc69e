from typing import Any

from django.contrib import admin
from django.db.models import Count, Exists, OuterRef, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from unfold.decorators import display

from core.admin import Preview, RecordAdmin, Refused, operation
from core.reports import Figure
from enrichment import links, overview
from enrichment.admin.forms import BackfillForm
from enrichment.models import Backfill, Job, State
from enrichment.models.jobs import LIVE
from enrichment.services import backfills

Stage = Backfill.Stage
PROGRESS = {
    Stage.DRAFT.label: "warning",
    Stage.READING.label: "info",
    "Enriching": "info",
    "Done": "success",
    Stage.STOPPED.label: "warning",
    Stage.FAILED.label: "danger",
}


def _cost(backfill: Backfill) -> Preview:
    most = overview.credits(backfill.size * backfill.vendor.credits_per_job)
    return Preview(
        f"The list holds {backfill.size:,} contacts. At {backfill.vendor} that costs up to {most}."
    )


@admin.register(Backfill)
class BackfillAdmin(RecordAdmin):
    list_display = ["list_name", "vendor", "progress", "contacts", "new_jobs", "created_at"]
    list_select_related = ["vendor"]
    ordering = ["-pk"]
    sortable_by = ()
    fields = readonly_fields = [
        "list_name",
        "vendor",
        "progress",
        "contacts",
        "new_jobs",
        "created_at",
        "error",
    ]
    actions_list = ["choose_list"]
    actions_detail = ["start", "stop"]
    change_form_outer_before_template = "enrichment/figures.html"
    when_empty = (
        "Press “Backfill a list” to enrich the contacts of a HubSpot list without delaying new leads."
    )

    def get_queryset(self, request: HttpRequest) -> QuerySet[Backfill]:
        live_jobs = Job.objects.filter(backfill=OuterRef("pk"), state__in=LIVE)
        return super().get_queryset(request).annotate(has_live_jobs=Exists(live_jobs))

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], **kwargs: Any
    ) -> HttpResponse:
        backfill = kwargs["obj"]
        counts = dict(backfill.jobs.values_list("state").annotate(jobs=Count("*")))
        context["page"] = {
            "figures": [
                Figure(state.label, counts[state], links.jobs(backfill=backfill.pk, state__exact=state))
                for state in State
                if state in counts
            ]
        }
        return super().render_change_form(request, context, **kwargs)

    @display(description="State", label=PROGRESS)
    def progress(self, backfill: Any) -> str:
        if backfill.stage == Stage.READ:
            return "Enriching" if backfill.has_live_jobs else "Done"
        return backfill.get_stage_display()

    @display(description="Contacts read")
    def contacts(self, backfill: Backfill) -> str:
        return f"{backfill.members_read:,} of {max(backfill.size, backfill.members_read):,}"

    def new_jobs(self, backfill: Backfill) -> str:
        return f"{backfill.jobs_created:,}"

    @operation(
        "Backfill a list",
        explain="You will see the list's size and cost before anything starts.",
        form=BackfillForm,
        icon="playlist_add",
    )
    def choose_list(self, request: HttpRequest, target: None, data: dict[str, Any]) -> HttpResponse:
        try:
            backfill = backfills.draft(vendor=data["vendor"], list_id=data["list_id"], now=timezone.now())
        except backfills.UnusableList as problem:
            raise Refused(str(problem)) from problem
        return redirect("admin:enrichment_backfill_start", backfill.pk)

    @operation(
        "Start",
        explain="Contacts that are already enriched or not eligible cost nothing. New leads always go first.",
        preview=_cost,
        rests_on=_cost,
        when=lambda backfill: backfill.stage == Stage.DRAFT,
        icon="play_arrow",
    )
    def start(self, request: HttpRequest, backfill: Backfill, data: dict[str, Any]) -> str:
        if not backfills.start(backfill=backfill):
            raise Refused("Someone else has just started it.")
        return "The backfill has started."

    @operation(
        "Stop",
        explain="Jobs that have not gone to the vendor end as skipped. A later backfill takes them up again.",
        when=lambda backfill: backfill.stage == Stage.READING or backfill.has_live_jobs,
        icon="stop",
    )
    def stop(self, request: HttpRequest, backfill: Backfill, data: dict[str, Any]) -> str:
        return (
            f"Stopped, and {overview.jobs(backfills.stop(backfill=backfill, now=timezone.now()))} cancelled."
        )
