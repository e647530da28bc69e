from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.template.response import TemplateResponse
from django.utils import timezone
from django.utils.html import format_html
from unfold.decorators import action, display
from unfold.widgets import UnfoldAdminTextInputWidget

from core.admin import ConnectionAdmin, MappingInline, OperationForm, Refused, operation
from core.configuration.stale import MergingFormSet
from paging import selectors
from paging.admin.connecting import ConnectSource
from paging.admin.connecting_forms import FindPagingForm, told_paging
from paging.admin.events import EventChoice
from paging.admin.picker import SourcePicker
from paging.admin.preview import preview_context
from paging.admin.rows import as_refusal
from paging.admin.runs import STATE_LABELS
from paging.forms import SourceForm, check_match_is_mapped
from paging.models import Run, Source, SourceMapping
from paging.models.sources import READS_AN_API
from paging.rules import proposals
from paging.sections import REQUEST_FIELDS, SOURCES
from paging.services import runs, schedules
from paging.services.preview import preview
from paging.services.proving import NotConnected
from paging.services.repaging import find_paging

FEEDS_SHOWN = 10


class MappingFormSet(MergingFormSet):
    def clean(self) -> None:
        super().clean()
        if not any(self.errors):
            kept = [row for row in self.cleaned_data if row and not row["DELETE"]]
            check_match_is_mapped(self.instance.id_property, [row["property"] for row in kept])


class SourceMappingInline(MappingInline):
    model = SourceMapping
    formset = MappingFormSet


class VariablesForm(OperationForm):
    """One box for each of the source's variables."""

    PREFIX = "variable_"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        names = sorted(self.target.variable_names)
        for name in names:
            self.fields[self.PREFIX + name] = forms.CharField(
                label=name, initial=self.target.variables.get(name), widget=UnfoldAdminTextInputWidget
            )
        self.order_fields([self.PREFIX + name for name in names])

    def clean(self) -> dict[str, Any]:
        given = {
            name.removeprefix(self.PREFIX): text
            for name, text in self.cleaned_data.items()
            if name != "reason"
        }
        return {"variables": given, "reason": self.cleaned_data.get("reason", "")}


@admin.register(Source)
class SourceAdmin(EventChoice, ConnectionAdmin):
    section = SOURCES
    form = SourceForm
    picker = SourcePicker
    connect_page = ConnectSource
    inlines = [SourceMappingInline]
    list_display = ["key", "object_type", "last_run", "last_started", "next_run_at"]
    sortable_by = ["key"]
    readonly_fields = ["mapped_fields", "next_run_at", "recent_runs"]
    fieldsets = [
        (None, {"fields": ["key", "secret", "variables", "schedule", "next_run_at", "recent_runs"]}),
        ("Where the rows go", {"fields": ["object_type", "id_property", "associate", "mapped_fields"]}),
        ConnectionAdmin.LIMITS,
        (
            "Advanced: request and paging",
            {
                "classes": ["collapse"],
                "fields": [*REQUEST_FIELDS],
            },
        ),
        ConnectionAdmin.ADVANCED,
    ]
    actions_list = ["files"]
    actions_detail = [
        "choose_event",
        "map_fields",
        "preview",
        "run_now",
        "resync",
        {"title": "API", "items": ["sign_in", "find_paging"]},
    ]
    when_empty = "Add a source to import from Cvent, Eventbrite, Zoom, Airtable or any other paged API."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Source]:
        newest = (
            selectors.feeds_with_last_run().filter(source=OuterRef(OuterRef("pk"))).values("last_run")[:1]
        )
        last = Run.objects.filter(pk=Subquery(newest))
        sources = super().get_queryset(request).filter(READS_AN_API)
        return sources.annotate(last_state=last.values("state"), last_started_at=last.values("started_at"))

    def get_deleted_objects(self, sources: Any, request: HttpRequest) -> tuple[Any, Any, Any, Any]:
        """Django would list every row of every run."""
        live = Run.objects.filter(feed__source__in=sources, finished_at=None).select_related("feed__source")
        doomed = [f"{source}, with its runs and rows. Nothing is deleted in HubSpot." for source in sources]
        return doomed, {"sources": len(doomed)}, set(), [f"{run}: cancel it first." for run in live]

    def delete_model(self, request: HttpRequest, source: Source) -> None:
        schedules.delete_source(source=source)

    def delete_queryset(self, request: HttpRequest, sources: QuerySet[Source]) -> None:
        for source in sources:
            self.delete_model(request, source)

    @action(description="Import a file", permissions=["view"], icon="upload_file")
    def files(self, request: HttpRequest) -> HttpResponseBase:
        return redirect("admin:paging_fileimport_changelist")

    @display(description="Last run", label=STATE_LABELS)
    def last_run(self, source: Any) -> str:
        return Run.State(source.last_state).label if source.last_state else "Never run"

    @display(description="Started")
    def last_started(self, source: Any) -> Any:
        return source.last_started_at

    @display(description="Latest runs")
    def recent_runs(self, source: Source) -> str:
        newest = selectors.feeds_with_last_run().filter(source=source.pk).values("last_run")[:FEEDS_SHOWN]
        rows = [
            (
                format_html('<a class="link" href="{}">{}</a>', run.url, run.feed.label or "Open"),
                run.get_state_display(),
                run.started_at,
                run.feed.watermark,
            )
            for run in Run.objects.filter(pk__in=newest).select_related("feed").order_by("-pk")
        ]
        table = {"header": ["For", "State", "Started", "Read up to"], "rows": rows}
        return render_to_string("core/table.html", table) if rows else "None yet. Try Preview first."

    @operation(
        "Preview",
        explain="Fetches the first page and shows what a run would do with it. Nothing is written.",
        form=VariablesForm,
        icon="preview",
    )
    def preview(self, request: HttpRequest, source: Source, data: dict[str, Any]) -> HttpResponseBase:
        with as_refusal():
            seen = preview(source=source, variables=data["variables"])
        context = {
            **self.admin_site.each_context(request),
            "opts": self.opts,
            "original": source,
            "title": f"Preview: {source}",
            "variables": {VariablesForm.PREFIX + name: text for name, text in data["variables"].items()},
            **preview_context(source, seen),
        }
        return TemplateResponse(request, "paging/preview.html", context)

    @operation(
        "Find paging",
        explain="Reads the first pages to find how this API pages. It is saved only if page two is reached.",
        form=FindPagingForm,
        when=lambda source: not source.preset,
        permission="administer",
        icon="auto_stories",
    )
    def find_paging(self, request: HttpRequest, source: Source, data: dict[str, Any]) -> str:
        try:
            return f"Saved. {proposals.in_words(find_paging(source=source, told=told_paging(data)))}"
        except NotConnected as refusal:
            raise Refused(f"{refusal} {refusal.advice}") from refusal

    @operation(
        "Run now",
        explain="Writes what is new or changed since the last complete run.",
        form=VariablesForm,
        icon="play_arrow",
    )
    def run_now(self, request: HttpRequest, source: Source, data: dict[str, Any]) -> HttpResponseBase:
        return _start(request, source, data["variables"], Run.Trigger.CONSOLE)

    @operation(
        "Full resync",
        explain="Reads every record and sends it again, changed or not. Records that were deleted in HubSpot "
        "come back, except erased people, and overwriting fields replace edits made there.",
        form=VariablesForm,
        icon="sync",
    )
    def resync(self, request: HttpRequest, source: Source, data: dict[str, Any]) -> HttpResponseBase:
        return _start(request, source, data["variables"], Run.Trigger.RESYNC)


def _start(request: HttpRequest, source: Source, variables: dict[str, str], trigger: Run.Trigger) -> Any:
    with as_refusal():
        started = runs.start(source=source, variables=variables, trigger=trigger, now=timezone.now())
    if not started.is_new:
        messages.info(request, "This run was already under way, so no second one was started.")
    return redirect(started.run.url)
