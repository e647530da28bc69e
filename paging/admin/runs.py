from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.template.defaultfilters import pluralize
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils import timezone
from django.utils.html import format_html
from unfold.decorators import display

from core.admin import Done, RecordAdmin, operation
from core.reports import Figure, Notice
from core.text import clock
from paging.admin.rows import REPLAY_EXPLAINED, download_rows, replay_preview, replay_rows
from paging.models import Row, Run
from paging.rules.pages import MAX_EMPTY_POINTERS
from paging.rules.rows import LEFT_OUT
from paging.selectors import rows_url, working_runs
from paging.services import runs

State = Run.State
STATE_LABELS = {
    "Running": "info",
    "Paused": "warning",
    "Stopping": "warning",
    "Completed": "success",
    "Failed": "danger",
}


def _rejected_rows(run: Run) -> QuerySet[Row]:
    return run.rows.filter(state=Row.State.REJECTED)


def _has_rejected_rows(run: Run) -> bool:
    return bool(run.rejected) and _rejected_rows(run).exists()


@admin.register(Run)
class RunAdmin(RecordAdmin):
    list_display = ["__str__", "status", "rows_read", "result", "trigger", "started_at"]
    list_filter = ["state", "feed__source"]
    ordering = ["-pk"]
    sortable_by = ()
    fields = readonly_fields = ["source", "variables", "trigger", "started_at", "finished_at", "asked_for"]
    change_form_outer_before_template = "paging/progress.html"
    actions_detail = ["pause", "resume", "cancel", "replay", "download"]
    when_empty = "Nothing has been imported yet. Open a source and choose Preview, then Run now."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Run]:
        return super().get_queryset(request).prefetch_related("feed__source")

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.progress_view)
        return [path("<int:object_id>/progress/", view, name="paging_run_progress"), *super().get_urls()]

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        return super().render_change_form(request, context | _progress(context["original"]), *args, **kwargs)

    def progress_view(self, request: HttpRequest, object_id: int) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        if not (run := self.get_object(request, str(object_id))):
            raise Http404
        # The buttons depend on the state, so a change of state reloads the whole page.
        headers = {"HX-Refresh": "true"} if request.GET.get("state") != run.state else {}
        return TemplateResponse(request, "paging/progress.html", _progress(run), headers=headers)

    @display(description="State", label=STATE_LABELS)
    def status(self, run: Run) -> str:
        return run.get_state_display()

    @display(description="Rows read")
    def rows_read(self, run: Run) -> str:
        return f"{run.read:,}"

    def result(self, run: Run) -> str:
        return ", ".join(f"{count:,} {outcome}" for outcome, count in run.counts.items() if count) or "-"

    def source(self, run: Run) -> str:
        if run.feed.source.is_file:
            file = getattr(run, "file", None)  # A replay has none.
            link = '<a class="link" href="{}">{}</a>'
            return format_html(link, file.get_absolute_url(), file) if file else run.feed.source.key
        url = reverse("admin:paging_source_change", args=[run.feed.source_id])
        return format_html('<a class="link" href="{}">{}</a>', url, run.feed.source)

    def variables(self, run: Run) -> str:
        return (
            f"{run.feed.name}: {run.feed.variables_text}" if run.feed.name else run.feed.variables_text or "-"
        )

    def asked_for(self, run: Run) -> str:
        if run.trigger == Run.Trigger.REPLAY and not run.cursor.pages:
            return "Nothing: it sends rejected rows again"
        if run.since is None or not run.feed.source.is_incremental:
            return "Every record"
        return f"Changes since {clock.in_full(run.since)}"

    @operation(
        "Pause",
        explain="Calls in flight still land. If the page token dies meanwhile, reading starts over.",
        icon="pause",
        when=lambda run: run.state == State.RUNNING,
    )
    def pause(self, request: HttpRequest, run: Run, data: dict[str, Any]) -> str:
        return "Paused." if runs.pause(run=run) else "It was no longer running."

    @operation("Resume", icon="play_arrow", when=lambda run: run.state == State.PAUSED)
    def resume(self, request: HttpRequest, run: Run, data: dict[str, Any]) -> str:
        return "Resumed." if runs.resume(run=run, now=timezone.now()) else "It was no longer paused."

    @operation(
        "Cancel run",
        explain="What is already in HubSpot stays. The rest is skipped, until it is read again. "
        "Rows that were being replayed are rejected again.",
        icon="cancel",
        danger=True,
        when=lambda run: run.state in (State.RUNNING, State.PAUSED),
    )
    def cancel(self, request: HttpRequest, run: Run, data: dict[str, Any]) -> str:
        return "Cancelling." if runs.cancel(run=run, now=timezone.now()) else "It had already ended."

    @operation(
        "Replay rejected rows",
        explain=REPLAY_EXPLAINED,
        icon="replay",
        preview=lambda run: replay_preview(_rejected_rows(run)),
        when=lambda run: bool(run.finished_at) and _has_rejected_rows(run),
    )
    def replay(self, request: HttpRequest, run: Run, data: dict[str, Any]) -> Done:
        return replay_rows(_rejected_rows(run))

    @operation(
        "Download rejected rows",
        explain="A CSV file with each row's values and the reason.",
        icon="download",
        when=_has_rejected_rows,
    )
    def download(self, request: HttpRequest, run: Run, data: dict[str, Any]) -> HttpResponseBase:
        return download_rows(_rejected_rows(run), filename=f"rejected-rows-run-{run.pk}.csv")


def _progress(run: Run) -> dict[str, Any]:
    def rows(state: str) -> str:
        return rows_url(run__exact=run.pk, state__exact=state)

    total = f"of {run.cursor.total:,}, " if run.is_reading and run.cursor.total else ""
    figures = [
        Figure("Read", run.read, rows_url(run__exact=run.pk), f"{total}in {run.pages_text}"),
        *([Figure("Waiting", run.pending, rows(Row.State.PENDING))] if not run.finished_at else []),
        *(
            # Rows known to be unchanged are counted but not stored, so there is no list to open.
            Figure(outcome.capitalize(), count, "" if outcome == Row.State.UNCHANGED else rows(outcome))
            for outcome, count in run.counts.items()
        ),
        *([Figure("Associated", run.associated, "")] if run.associated else []),
    ]
    lines = [_headline(run)]
    if run.state == State.COMPLETED and run.cursor.empty_pages >= MAX_EMPTY_POINTERS:
        title = (
            f"The last {run.cursor.empty_pages:,} pages were empty, so the listing was taken to have ended"
        )
        advice = "If an empty page is always this API's last, ends_on_empty_page in paging saves those calls."
        lines.append(Notice("info", title, advice))
    if run.incomplete:
        title = f"{run.incomplete:,} row{pluralize(run.incomplete)} went to HubSpot with a value left out"
        link = rows_url(run__exact=run.pk, reason__startswith=LEFT_OUT)
        lines.append(Notice("warning", title, runs.how_to_mend(run), link))
    return {"run": run, "figures": figures, "lines": lines}


def _headline(run: Run) -> Notice:
    state = run.get_state_display()
    restarts = "Reading started over, because a page token died or the pages shifted." if run.restarts else ""
    if run.error:
        title = state if run.finished_at else "Failing, once the rows already read are dealt with"
        then = "The next run asks for the same changes again."
        if run.feed.source.is_file:
            then = "Import the file again: that makes no duplicates."
        return Notice("danger", title, f"{run.error}\n{then}")
    if run.state == State.COMPLETED and run.rejected:
        return Notice("warning", "Completed, with rejected rows", restarts)
    if run.state == State.COMPLETED and run.kept_nothing:
        return Notice("warning", "Completed, but every row was skipped", "Open Skipped to see why.")
    if run.state == State.COMPLETED:
        return Notice("success", state, restarts)
    if run.state != State.RUNNING:
        return Notice("warning", state)
    if run.problem:
        until = f" Next try: {clock.in_full(run.read_at)}." if run.read_problem and run.read_at else ""
        return Notice("warning", "Waiting, and will go on by itself", run.problem + until)
    doing = "Reading and writing" if run.is_reading else "Writing" if run.pending else "Associating"
    return Notice("info", doing if run.read or run.pk in working_runs() else "Waiting for a worker", restarts)
