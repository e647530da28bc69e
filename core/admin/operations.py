"""Named actions in the admin. Each shows what it will do, takes a reason, and acts only on a POST."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.utils import quote, unquote
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from unfold.decorators import action
from unfold.enums import ActionVariant
from unfold.widgets import UnfoldAdminTextInputWidget

from core import audit
from core.admin.base import ConsoleAdmin
from core.configuration.forms import MAX_REASON


class Refused(Exception):
    """An operation cannot go ahead. The text is shown to the operator."""


@dataclass(frozen=True)
class Preview:
    """What an operation is about to touch: a sentence, and perhaps a sample."""

    summary: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[Any]] = ()


class OperationForm(forms.Form):
    """Subclass to ask for more. `target` is the row, the selected rows, or None."""

    reason = forms.CharField(
        help_text="Kept in the audit log.",
        max_length=MAX_REASON,
        required=False,
        widget=UnfoldAdminTextInputWidget,
    )

    def __init__(self, *args: Any, target: Any = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.target = target
        self.fields["reason"] = self.fields.pop("reason")  # Asked last.


class ReasonRequiredForm(OperationForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["reason"].required = True


Perform = Callable[[Any, HttpRequest, Any, dict[str, Any]], str | HttpResponseBase]


def operation(
    label: str,
    *,
    explain: str = "",
    form: type[OperationForm] = OperationForm,
    preview: Callable[[Any], Preview] | None = None,
    when: Callable[[Any], bool] = bool,
    permission: str = "operate",
    icon: str | None = None,
    danger: bool = False,
) -> Callable[[Perform], Any]:
    """Turn `method(self, request, target, data)` into an action with a confirmation page.

    List it in `actions_detail` (target: the row, offered only `when` it applies), `actions` (the selected
    rows) or `actions_list` (None). It returns a message for the operator or a response, or raises Refused.
    """

    def decorate(perform: Perform) -> Any:
        @wraps(perform)
        def view(
            admin: ConsoleAdmin, request: HttpRequest, rows: QuerySet[Any] | None = None, object_id: str = ""
        ) -> HttpResponseBase:
            target, back = _find_target(admin, request, rows, object_id)
            is_confirmed = "confirmed" in request.POST
            asked = form(*((request.POST, request.FILES) if is_confirmed else ()), target=target)
            try:
                if object_id and not when(target):
                    raise Refused(f"“{label}” no longer applies to {target}.")
                if not asked.is_valid():
                    context = {
                        **admin.admin_site.each_context(request),
                        "opts": admin.opts,
                        "original": target if object_id else None,
                        "title": label,
                        "operation": {"label": label, "explain": explain, "danger": danger, "back": back},
                        "preview": preview(target) if preview else None,
                        "form": asked,
                        "selection": _selection(request),
                    }
                    return TemplateResponse(request, "core/operation.html", context)
                with audit.because(asked.cleaned_data["reason"]):
                    result = perform(admin, request, target, asked.cleaned_data)
                    done = f"{label}: {result}" if isinstance(result, str) and not object_id else label
                    audit.record(target if isinstance(target, Model) else admin.model, done)
            except Refused as refusal:
                messages.error(request, str(refusal))
                return redirect(back)
            if isinstance(result, str):
                messages.success(request, result)
                return redirect(back)
            return result

        view.applies_to = when  # type: ignore[attr-defined]
        variant = ActionVariant.DANGER if danger else ActionVariant.DEFAULT
        return action(description=label, permissions=[permission], icon=icon, variant=variant)(view)

    return decorate


def _find_target(
    admin: ConsoleAdmin, request: HttpRequest, rows: QuerySet[Any] | None, object_id: str
) -> tuple[Any, str]:
    """What the operation acts on, and the page to return to."""
    page = f"admin:{admin.opts.app_label}_{admin.opts.model_name}"
    if rows is not None:
        return rows, request.get_full_path()
    if not object_id:
        return None, reverse(f"{page}_changelist")
    if row := admin.get_object(request, unquote(object_id)):
        return row, reverse(f"{page}_change", args=[quote(row.pk)])
    raise Http404


def _selection(request: HttpRequest) -> list[tuple[str, str]]:
    """The list's own fields, which the confirmation posts back to it."""
    names = ("action", "select_across", "index", ACTION_CHECKBOX_NAME)
    return [(name, value) for name in names for value in request.POST.getlist(name)]
