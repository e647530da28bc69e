"""The page that tries other caps on a gate's history before they are saved."""

from copy import copy
from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from unfold.widgets import UnfoldAdminSelectWidget

from core import audit
from core.admin import ConsoleAdmin
from core.periods import MINUTE
from throttling.admin.pages import render, require
from throttling.forms import CapsForm
from throttling.models import Gate
from throttling.rules.outlook import Outlook
from throttling.selectors.backtest import MOST_ARRIVALS, Backtest, backtest
from throttling.services import gates

SETTINGS = ["caps", "pace", "overflow"]


class BacktestForm(CapsForm):
    days = forms.TypedChoiceField(
        label="Replay",
        choices=[(1, "The last 24 hours"), (7, "The last 7 days"), (30, "The last 30 days")],
        coerce=int,
        widget=UnfoldAdminSelectWidget,
    )

    class Meta:
        model = Gate
        fields = SETTINGS
        widgets = {"pace": UnfoldAdminSelectWidget, "overflow": UnfoldAdminSelectWidget}


def backtest_view(admin: ConsoleAdmin, request: HttpRequest, pk: int) -> HttpResponse:
    is_saving = request.method == "POST"
    require(admin.has_change_permission(request) if is_saving else admin.has_view_permission(request))
    gate = get_object_or_404(Gate, pk=pk)
    stored = {"days": 7} | {name: str(getattr(gate, name)) for name in SETTINGS}
    form = BacktestForm(stored | (request.POST or request.GET).dict(), instance=copy(gate))
    context: dict[str, Any] = {"title": f"Back-test: {gate}", "original": gate, "form": form}
    if form.is_valid():
        if is_saving:
            with audit.because(form.cleaned_data["change_reason"] or "Back-tested"):
                gates.save_settings(form.instance, fields=SETTINGS)
            messages.success(request, f"The caps of gate {gate} are saved.")
            return redirect(gate)
        now, period = timezone.now(), timedelta(days=form.cleaned_data["days"])
        if result := backtest(present=gate, proposed=form.instance, period=period, now=now):
            context |= {
                "result": result,
                "most": MOST_ARRIVALS,
                "chart": result.chart(now=now),
                "rows": _comparison(result, now=now),
            }
            context["header"] = [
                "",
                f"Present: {gate.caps or 'no cap'}",
                f"Proposed: {form.instance.caps or 'no cap'}",
            ]
        context["may_save"] = admin.has_change_permission(request) and set(form.changed_data) & set(SETTINGS)
    return render(admin, request, "throttling/backtest.html", **context)


def _comparison(result: Backtest, *, now: datetime) -> list[tuple[Any, ...]]:
    present, proposed = _summary(result.present, now=now), _summary(result.proposed, now=now)
    return [(label, present[label], proposed[label]) for label in present]


def _summary(outlook: Outlook, *, now: datetime) -> dict[str, Any]:
    minutes, queued = -(-outlook.longest_wait // MINUTE), outlook.waiting_at(now)
    return {
        "Let through by now": f"{outlook.sent_by(now):,}",
        "Had to wait": f"{outlook.held:,}",
        "Refused": f"{outlook.refused:,}",
        "Still queued": f"{queued:,}",
        "Expired, or will expire": f"{outlook.expiring:,}",
        "Longest wait for an email": f"{minutes // 60:,} h {minutes % 60} min",
        "Queue finishes": outlook.finishes_at if queued else "No queue",
    }
