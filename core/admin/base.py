"""What every page of the console shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.admin import ShowFacets
from django.contrib.admin.utils import unquote
from django.contrib.contenttypes.models import ContentType
from django.core.paginator import Page, Paginator
from django.db import transaction
from django.db.models import Model
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.text import get_text_list
from unfold.admin import ModelAdmin

from core import audit
from core.admin.rendering import QuickChangeList, remembering
from core.configuration.forms import MAX_REASON, ChangeForm, reason_field
from core.db.locks import Lock, lock

MAX_COUNTED_ROWS = 10_000


class _AtLeast(int):
    def __str__(self) -> str:
        return f"{self:,}+"


class CappedPaginator(Paginator[Any]):
    """Stops counting at 10,000 rows and says "10,000+": counting millions takes seconds."""

    object_list: Any

    @cached_property
    def count(self) -> int:
        rows = self._count_up_to(MAX_COUNTED_ROWS + 1)
        return _AtLeast(MAX_COUNTED_ROWS) if rows > MAX_COUNTED_ROWS else rows

    def _count_up_to(self, most: int) -> int:
        return int(self.object_list.order_by().values("pk")[:most].count())


class OrderedPaginator(CappedPaginator):
    """For a list whose ordering is what holds the query to an index. One search counts it and pages it."""

    def _count_up_to(self, most: int) -> int:
        self._keys = list(self.object_list.values_list("pk", flat=True)[:most])
        return len(self._keys)

    def page(self, number: int | str) -> Page[Any]:
        number = self.validate_number(number)
        keys = self._keys[(number - 1) * self.per_page : number * self.per_page]
        # Not from the list, whose filters might have PostgreSQL search again.
        rows = self.object_list.model._default_manager.filter(pk__any=keys).in_bulk()
        return Page([rows[key] for key in keys if key in rows], number, self)


class ReasonForm(forms.Form):
    change_reason = reason_field()


@contextmanager
def changing(request: HttpRequest) -> Iterator[None]:
    """Around a page that changes configuration: one change at a time, stored with its reason."""
    with transaction.atomic(), audit.because(request.POST.get("change_reason", "")[:MAX_REASON]):
        if request.method == "POST":
            lock(Lock.CONFIGURATION)
        yield


class ConsoleAdmin(ModelAdmin):
    """For things that people configure. A custom `form` extends ChangeForm."""

    form = ChangeForm
    paginator = CappedPaginator
    show_full_result_count = False
    show_facets = ShowFacets.NEVER  # A count for each filter reads the whole table.
    list_per_page = 50
    warn_unsaved_form = True
    when_empty = ""  # What to do next, shown in place of an empty list.

    def has_operate_permission(self, request: HttpRequest, object_id: Any = None) -> bool:
        return request.user.has_perm("core.operate")

    def has_administer_permission(self, request: HttpRequest, object_id: Any = None) -> bool:
        return request.user.has_perm("core.administer")

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[QuickChangeList]:
        return QuickChangeList

    def get_fields(self, request: HttpRequest, obj: Model | None = None) -> list[Any]:
        return [name for name in super().get_fields(request, obj) if name != "change_reason"]

    def get_fieldsets(self, request: HttpRequest, obj: Model | None = None) -> list[Any]:
        fieldsets = list(super().get_fieldsets(request, obj))
        if obj is None or self.has_change_permission(request, obj):
            fieldsets.append((None, {"fields": ["change_reason"]}))
        return fieldsets

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        """A page that is only shown reads its row once. Otherwise a worker can finish between choosing the
        buttons and showing the state, which leaves the wrong buttons on a page that has stopped polling.
        """
        rows = vars(request).setdefault("rows_read", {}) if request.method == "GET" else {}
        if (key := (self.model, object_id, from_field)) not in rows:
            rows[key] = super().get_object(request, object_id, from_field)
        return rows[key]

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        with changing(request):
            if (
                request.method == "POST"
                and object_id
                and (row := self.get_object(request, unquote(object_id)))
            ):
                # The form compares with this row and saves all of it, so nobody may change it meanwhile.
                self.model._base_manager.filter(pk=row.pk).select_for_update(no_key=True).first()
            return super().changeform_view(request, object_id, *args, **kwargs)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        with changing(request):
            return super().delete_view(request, object_id, {"reason": ReasonForm()["change_reason"]})

    def save_form(self, request: HttpRequest, form: Any, change: bool) -> Any:
        if others := getattr(form, "changed_by_others", None):
            changed = get_text_list([f"“{label}”" for label in others], "and")
            messages.info(request, f"Someone else changed {changed} while your page was open. That stays.")
        return super().save_form(request, form, change)

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        context["show_save_and_add_another"] = False
        if context["original"]:
            form = context["adminform"]
            form.model_admin = remembering(self, form.readonly_fields)
        return super().render_change_form(request, context, *args, **kwargs)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if "%00" in request.META.get("QUERY_STRING", ""):
            return HttpResponseBadRequest("A search or filter cannot hold a NUL character.")
        return super().changelist_view(request, extra_context)

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        query = {"content_type": ContentType.objects.get_for_model(self.model).pk, "object_pk": object_id}
        return redirect(reverse("admin:auditlog_logentry_changelist", query=query))

    def _skip_djangos_log(self, *args: Any, **kwargs: Any) -> Any:
        """The audit log has it all, and a second log would be one more place that names people."""

    log_addition = log_change = log_deletions = _skip_djangos_log

    def get_actions_detail(self, request: HttpRequest, object_id: Any) -> list[Any]:
        """Only the operations that make sense for this row now."""
        actions = super().get_actions_detail(request, object_id)
        row = self.get_object(request, unquote(object_id)) if actions else None
        return [action for action in actions if row and getattr(action.method, "applies_to", bool)(row)]


class RecordAdmin(ConsoleAdmin):
    """For what Spillway recorded: read-only, changed only through named operations."""

    def is_busy(self, row: Any) -> bool:
        """Whether a worker has yet to finish with it. Meanwhile a part of its page may poll the whole."""
        return False

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        context["is_busy"] = self.is_busy(context["original"])
        if "HX-Request" in request.headers and not context["is_busy"]:
            return HttpResponse(headers={"HX-Refresh": "true"})  # The page's buttons change too.
        return super().render_change_form(request, context, *args, **kwargs)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False


class SingletonAdmin(ConsoleAdmin):
    """For a `Singleton`: its form is one part of the Rules page, to which its own addresses lead."""

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False

    def figures(self) -> str:
        """HTML to show above the form."""
        return ""

    def get_fieldsets(self, request: HttpRequest, obj: Model | None = None) -> list[Any]:
        return list(ModelAdmin.get_fieldsets(self, request, obj))  # The page asks once for the reason.

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect(reverse("console:rules", fragment=self.opts.model_name))

    def change_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return self.changelist_view(request)
