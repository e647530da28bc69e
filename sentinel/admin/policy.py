from django.contrib import admin

from core.admin import SingletonAdmin
from sentinel.models import SentinelPolicy


@admin.register(SentinelPolicy)
class SentinelPolicyAdmin(SingletonAdmin):
    readonly_fields = ["polled_at"]
    fieldsets = [
        ("All workflows together", {"fields": ["threshold", "on_breach"]}),
        ("Workflows without a gate", {"fields": ["poll_interval", "unknown_after", "polled_at"]}),
        ("Bulk edits", {"fields": ["property_changes"]}),
    ]
