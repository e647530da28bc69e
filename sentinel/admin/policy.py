from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from core.admin import SingletonAdmin
from sentinel.models import SentinelPolicy
from sentinel.services import responses


@admin.register(SentinelPolicy)
class SentinelPolicyAdmin(SingletonAdmin):
    readonly_fields = ["polled_at"]
    fieldsets = [
        ("All workflows together", {"fields": ["threshold", "on_breach"]}),
        ("Workflows without a gate", {"fields": ["poll_interval", "unknown_after", "polled_at"]}),
        ("Bulk edits", {"fields": ["property_changes"]}),
    ]

    def save_model(self, request: HttpRequest, obj: SentinelPolicy, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        responses.settings_saved(obj)
