from typing import Any
from urllib.parse import urlencode

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, QueryDict
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import URLPattern, path
from django.utils import timezone
from unfold.decorators import display

from core.admin import Preview, ReasonRequiredForm, RecordAdmin, Refused, operation
from core.reports import Entry, Figure
from reputation.rules.providers import MailboxProvider, well_known_provider
from reputation.rules.results import Results
from reputation.selectors import report
from sentinel.selectors.workflows import names_of
from suppression import verification
from throttling.admin.pages import render, require
from throttling.forms import SelectionForm
from throttling.models import Arrival, Triage
from throttling.models.arrivals import ArrivalQuerySet
from throttling.rules.outcomes import State
from throttling.selectors import arrivals_url, quarantine, reception
from throttling.selectors.triage import OutcomeCounts, as_previewed, outcome_counts
from throttling.services import triage

SAMPLE_SIZE = 10
RECENT_ACTIONS = 5
STATE_COLORS = {"Running": "info", "Stopping": "warning", "Stopped": "warning", "Done": "success"}


def open_preview(
    request: HttpRequest, action: str, arrivals: ArrivalQuerySet, *, scope: str, trial: bool = False
) -> HttpResponse:
    """Fix the contacts, and go to the page that shows them and asks for a reason."""
    job = triage.preview(action=action, arrivals=arrivals, scope=scope, trial=trial, now=timezone.now())
    if job.total:
        return redirect(f"admin:throttling_triage_{action}", job.pk)
    if action == Triage.Action.RELEASE:
        why = "has an address worth trying" if trial and arrivals.exists() else "is in quarantine"
        messages.warning(request, f"None of these {why}. Queued contacts go as the caps allow.")
    else:
        messages.warning(request, "None of these is held.")
    return redirect(request.get_full_path())


def _preview(job: Triage) -> Preview:
    sample = Arrival.objects.filter(pk__in=triage.spread(job.arrival_ids, SAMPLE_SIZE)).order_by("pk")
    rows = list(sample.values_list("email", "gate__key", "workflow_id", "received_at"))
    names = names_of(row[2] for row in rows)
    summary = f"{job.total:,} contact{pluralize(job.total)}. {job.scope}."
    if changed := job.total - sum(each.size for each in _origins(job)):
        summary += (
            f" {changed:,} {pluralize(changed, 'has,have')} changed since this preview, and will be left."
        )
    if job.total == triage.MOST_CONTACTS:
        summary += " That is the most for one action; repeat it for the rest."
    return Preview(
        summary + (" A sample:" if job.total > SAMPLE_SIZE else ""),
        header=["Contact", "Gate", "Workflow", "Arrived"],
        rows=[(email, gate, names[workflow_id], at) for email, gate, workflow_id, at in rows],
        warning=_warning(job),
    )


def _warning(job: Triage) -> str:
    if job.action != Triage.Action.RELEASE:
        return ""
    return reception.in_words(reception.bad_results(_origins(job), now=timezone.now()))


def _origins(job: Triage) -> list[reception.Origin]:
    """Of those who are still as previewed. It reads each of them, so it is kept on the request's row."""
    if "origins" not in (kept := vars(job)):
        kept["origins"] = reception.origins_of(as_previewed(job, job.arrival_ids, job.were_quarantined))
    return list(kept["origins"])


def _cells(group: tuple[str, Results]) -> list[str]:
    name, found = group
    is_gmail = MailboxProvider.GOOGLE in (name, well_known_provider(name))
    return [f"{found.sent:,}", *(report.with_share(found, each, is_gmail=is_gmail) for each in report.LINES)]


def _results_so_far(selection: quarantine.Selection) -> dict[str, Any]:
    found = reception.bad_results(selection.origins, now=timezone.now())
    bad = quarantine.Selection(selection.chosen | {"address": "bad"})
    return {
        "warning": reception.in_words(found),
        "troubles": [
            (
                quarantine.TITLES[name],
                list(zip(selection.groups(name, results), map(_cells, results.items()), strict=True)),
            )
            for name, results in reception.where_they_lie(found).items()
        ],
        "trouble_columns": ["Sent", "Hard bounces", "Complaints", "Held"],
        "bad": quarantine.Group("", bad.arrivals().count(), urlencode(bad.chosen)),
        "can_verify": verification.is_set_up(),
    }


def _figures(job: Triage, counts: OutcomeCounts) -> list[Figure]:
    def rows(**filters: str) -> str:
        return arrivals_url(triage=job.pk, **filters)

    if job.action == Triage.Action.RELEASE:
        outcomes = [
            Figure("Sent", counts.sent, rows(outcome=State.ALLOWED), "Told to proceed"),
            Figure("Refused", counts.refused, rows(), "By another rule, or expired"),
        ]
    else:
        outcomes = [Figure("Discarded", counts.refused, rows())]
    rare = [
        Figure("Perhaps sent", counts.unsure, rows(), "HubSpot did not confirm a release"),
        Figure("In flight", counts.in_flight, rows(), "HubSpot may have been told"),
        Figure("Being held again" if job.state == Triage.State.STOPPING else "To go", counts.to_go, rows()),
    ]
    return [
        Figure("Status", job.get_state_display(), "", f"{job.total:,} previewed"),
        *outcomes,
        *(figure for figure in rare if figure.value),
        Figure("Left alone", counts.left, "", "Changed by something else, or held again"),
    ]


@admin.register(Triage)
class TriageAdmin(RecordAdmin):
    list_display = ["__str__", "action", "status", "scope", "started_by", "created_at"]
    ordering = ["-pk"]
    sortable_by: list[str] = []
    fields = readonly_fields = ["action", "scope", "started_by", "reason", "created_at"]
    actions_detail = ["release", "discard", "stop"]
    change_form_outer_before_template = "throttling/triage_progress.html"
    when_empty = "Nobody has released or discarded held contacts yet. After an incident, start from Triage."

    def get_urls(self) -> list[URLPattern]:
        groups = self.admin_site.admin_view(self.groups)
        return [path("groups/", groups, name="throttling_triage"), *super().get_urls()]

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).defer(*Triage.LONG_FIELDS)

    def groups(self, request: HttpRequest) -> HttpResponse:
        is_acting = request.method == "POST"
        require(self.has_operate_permission(request) if is_acting else self.has_view_permission(request))
        if is_acting:
            return self._act_on_group(request)
        form = SelectionForm(request.GET)
        if not form.is_valid():
            return HttpResponseBadRequest(form.errors.as_text(), content_type="text/plain")
        selection = form.selection()
        total = selection.total
        recent = self.get_queryset(request).exclude(state=Triage.State.PREVIEW)[:RECENT_ACTIONS]
        return render(
            self,
            request,
            "throttling/triage.html",
            title="Triage",
            opts=None,
            total=total,
            trial_size=triage.TRIAL_SIZE,
            query=urlencode(selection.chosen),
            chosen=[
                (label, urlencode({key: value for key, value in selection.chosen.items() if key != name}))
                for name, label in selection.labels().items()
            ],
            breakdowns=quarantine.breakdowns(selection) if total else [],
            **(_results_so_far(selection) if total else {}),
            may_operate=self.has_operate_permission(request),
            recent=[
                Entry(
                    job.created_at,
                    f"{job.get_action_display()} {job}: {self.status(job).lower()}",
                    job.scope,
                    job.get_absolute_url(),
                )
                for job in recent
            ],
        )

    def _act_on_group(self, request: HttpRequest) -> HttpResponse:
        """The button's name is the action, and its value the group."""
        verify = self.admin_site.get_model_admin(Arrival).verify
        if "confirmed" in request.POST:  # Its preview posts back here, and has fixed the contacts.
            return verify(request, Arrival.objects.none())
        action = next(
            (name for name in ("release", "trial", "discard", "verify") if name in request.POST), ""
        )
        form = SelectionForm(QueryDict(request.POST.get(action)))
        if not (action and form.is_valid()):
            return HttpResponseBadRequest("Choose a group and an action on the Triage page.")
        selection, is_trial = form.selection(), action == "trial"
        if action == "verify":
            return verify(request, selection.arrivals())
        return open_preview(
            request,
            Triage.Action.RELEASE if is_trial else action,
            selection.arrivals(),
            scope=selection.in_words() + (" (a trial)" if is_trial else ""),
            trial=is_trial,
        )

    def is_busy(self, job: Triage) -> bool:
        return job.state in Triage.LIVE

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        job = kwargs["obj"]
        counts = outcome_counts(job)
        context |= {
            "figures": _figures(job, counts),
            "done": job.total - counts.to_go - counts.in_flight,
            "discarded": job.action == Triage.Action.DISCARD and counts.refused + counts.unsure,
        }
        return super().render_change_form(request, context, *args, **kwargs)

    @display(label=STATE_COLORS)
    def status(self, job: Triage) -> str:
        return job.get_state_display()

    @operation(
        "Release",
        explain="They join their gate's queue and go as its caps allow. Suppression and the frequency cap "
        "are checked again first. Contacts who arrive or change after this preview are left.",
        form=ReasonRequiredForm,
        preview=_preview,
        rests_on=lambda job: bool(_warning(job)),
        when=lambda job: (job.state, job.action) == (Triage.State.PREVIEW, Triage.Action.RELEASE),
    )
    def release(self, request: HttpRequest, job: Triage, data: dict[str, Any]) -> str:
        return self._start(request, job, data["reason"])

    @operation(
        "Discard",
        explain="They move on in their workflow without the email. You can export them afterwards, to "
        "enroll them again. Contacts who arrive or change after this preview are left.",
        form=ReasonRequiredForm,
        preview=_preview,
        when=lambda job: (job.state, job.action) == (Triage.State.PREVIEW, Triage.Action.DISCARD),
        danger=True,
    )
    def discard(self, request: HttpRequest, job: Triage, data: dict[str, Any]) -> str:
        return self._start(request, job, data["reason"])

    @operation(
        "Stop",
        explain="Contacts that HubSpot has certainly not been told about are held again, in quarantine if "
        "they came from it. Those in a call that may have reached it are shown as in flight, and go ahead.",
        when=lambda job: job.state == Triage.State.RUNNING,
        icon="stop",
        danger=True,
    )
    def stop(self, request: HttpRequest, job: Triage, data: dict[str, Any]) -> str:
        if not triage.stop(triage=job):
            raise Refused("It has already ended.")
        return "Stopping."

    def _start(self, request: HttpRequest, job: Triage, reason: str) -> str:
        if not triage.start(triage=job, by=request.user.get_username(), reason=reason):
            raise Refused("Someone has already started this.")
        return "Started. You can leave this page."
