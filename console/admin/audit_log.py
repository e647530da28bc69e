"""Who changed what, from what to what, and why."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC
from typing import Any

from auditlog.admin import LogEntry  # Importing it from there registers the page that ours replaces.
from auditlog.registry import auditlog
from django.contrib import admin
from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import FieldDoesNotExist
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.dateparse import parse_datetime
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator, capfirst
from unfold.decorators import display

from core.admin import RecordAdmin
from core.text import clock

admin.site.unregister(LogEntry)

AUTOMATIC = "Spillway"
_VERBS = {
    LogEntry.Action.CREATE: "Added",
    LogEntry.Action.UPDATE: "Changed",
    LogEntry.Action.DELETE: "Deleted",
}
_PLAIN_VALUES = {"None": "blank", "": "blank", "[]": "blank", "{}": "blank", "True": "yes", "False": "no"}


class WhoFilter(admin.SimpleListFilter):
    title = parameter_name = "who"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        users = User.objects.order_by("username").values_list("pk", "username")
        return [("automatic", f"{AUTOMATIC} (automatic)"), *((str(pk), name) for pk, name in users)]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        who = self.value()
        return queryset.filter(actor=who if who.isdecimal() else None) if who else queryset


class KindFilter(admin.SimpleListFilter):
    title = "kind"
    parameter_name = "content_type"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        kinds = ContentType.objects.get_for_models(*admin.site._registry).values()
        return sorted(((str(kind.pk), capfirst(kind.name)) for kind in kinds), key=lambda choice: choice[1])

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        kind = self.value() or ""
        return queryset.filter(content_type=kind) if kind.isdecimal() else queryset


@admin.register(LogEntry)
class AuditLogAdmin(RecordAdmin):
    list_display = ["when", "who", "subject", "summary", "why"]
    list_filter = [WhoFilter, KindFilter]
    list_select_related = ["actor", "content_type"]
    search_fields = [
        "object_repr",
        "actor__username",
        "actor__first_name",
        "actor__last_name",
        "changes",
        "additional_data__action",
        "additional_data__reason",
    ]
    search_help_text = "Search by user, name, field, action or reason."
    ordering = ["-pk"]
    fields = readonly_fields = ["when", "who", "subject", "what_happened", "why"]
    when_empty = "Changes to gates, thresholds, vendors and users will be listed here."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        entries = super().get_queryset(request)
        if request.user.has_perm("auth.view_user"):
            return entries
        return entries.exclude(content_type=ContentType.objects.get_for_model(User))

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        """A field is stored under its column's name, and looked for by its label."""
        found, _ = super().get_search_results(request, queryset, search_term)
        names = [
            field.name
            for model in auditlog.get_models()
            for field in model._meta.fields
            if search_term.strip() and search_term.strip().lower() in str(field.verbose_name).lower()
        ]
        return (found | queryset.filter(changes__has_any_keys=names) if names else found), False

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any) -> Any:
        context["show_history"] = False  # An entry has none of its own.
        return super().render_change_form(request, context, *args, **kwargs)

    def when(self, entry: LogEntry) -> str:
        return clock.in_full(entry.timestamp)

    def who(self, entry: LogEntry) -> str:
        return str(entry.actor or AUTOMATIC)

    def subject(self, entry: LogEntry) -> str:
        kind, name = entry.content_type, Truncator(capfirst(entry.object_repr)).chars(60)
        if entry.object_pk and not name.lower().startswith(kind.name.lower()):
            name = f"{capfirst(kind.name)}: {Truncator(entry.object_repr).chars(60)}"
        model = kind.model_class()
        if not (entry.object_pk and model and admin.site.is_registered(model)):
            return name
        page = reverse(f"admin:{kind.app_label}_{kind.model}_change", args=[entry.object_pk])
        return format_html('<a class="link" href="{}">{}</a>', page, name)

    @display(description="What happened")
    def summary(self, entry: LogEntry) -> str:
        verb, *changes = _describe(entry)
        if entry.action != LogEntry.Action.UPDATE:
            return verb
        is_edit = changes and verb == _VERBS[LogEntry.Action.UPDATE]
        return Truncator("; ".join(changes if is_edit else [verb, *changes])).chars(160)

    def what_happened(self, entry: LogEntry) -> str:
        return format_html_join("", "<p>{}</p>", ([line] for line in _describe(entry)))

    def why(self, entry: LogEntry) -> str | None:
        return (entry.additional_data or {}).get("reason") or None


def _describe(entry: LogEntry) -> Iterator[str]:
    """The action, then one line for each field that changed."""
    yield (entry.additional_data or {}).get("action") or _VERBS[entry.action]
    model = entry.content_type.model_class()
    for name, change in (entry.changes or {}).items():
        label, choices = name.replace("_", " "), {}
        with suppress(FieldDoesNotExist, AttributeError):  # A named action may describe more than columns.
            field = model._meta.get_field(name)
            label, choices = field.verbose_name, {str(key): text for key, text in field.flatchoices}
        old, new = (choices.get(value) or _plain(value) for value in map(str, change))
        if entry.action == LogEntry.Action.UPDATE:
            yield f"{capfirst(label)}: {old} → {new}"
        elif name != "id" and old != new:
            yield f"{capfirst(label)}: {new if entry.action == LogEntry.Action.CREATE else old}"


def _plain(value: str) -> str:
    """The log stores values as Python prints them, and times in UTC."""
    with suppress(ValueError):
        if ":" in value and (moment := parse_datetime(value)):
            moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            return clock.in_full(moment)
    return _PLAIN_VALUES.get(value, value)
