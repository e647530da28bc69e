from django.contrib import admin

from core.admin import SingletonAdmin
from portal.models import Account


@admin.register(Account)
class AccountAdmin(SingletonAdmin):
    readonly_fields = ["portal_id", "time_zone", "synced_at"]
    fieldsets = [
        (None, {"fields": ["api_limit", "retention"]}),
        ("From HubSpot", {"fields": readonly_fields}),
    ]
