"""The sidebar: pages grouped by the operator's task, not by the app that holds them."""

from typing import Any, NamedTuple

from django.contrib import admin
from django.http import HttpRequest
from django.urls import reverse


class Page(NamedTuple):
    title: str
    icon: str
    target: str  # A URL name ("admin:index"), or the model whose list it is ("throttling.Gate").


SECTIONS = {
    "": [
        Page("Overview", "speed", "admin:index"),
        Page("Contact lookup", "person_search", "console:lookup"),
        Page("Setup", "checklist", "console:setup"),
    ],
    "Sending": [
        Page("Gates", "valve", "throttling.Gate"),
        Page("Arrivals", "move_to_inbox", "throttling.Arrival"),
        Page("Triage", "call_split", "admin:throttling_triage"),
        Page("Send counters", "bar_chart", "throttling.SendCounter"),
        Page("Suppression list", "unsubscribe", "suppression.SuppressionEntry"),
        Page("Suppression files", "upload_file", "suppression.SuppressionImport"),
    ],
    "Workflows": [
        Page("Watched workflows", "account_tree", "sentinel.WatchedWorkflow"),
        Page("Incidents", "e911_emergency", "sentinel.Incident"),
        Page("Workflow audit", "policy", "sentinel.Finding"),
    ],
    "Enrichment": [
        Page("Vendors", "storefront", "enrichment.Vendor"),
        Page("Jobs", "work_history", "enrichment.Job"),
        Page("Backfills", "playlist_add", "enrichment.Backfill"),
    ],
    "Imports": [
        Page("Sources", "cloud_download", "paging.Source"),
        Page("Runs", "sync", "paging.Run"),
        Page("Rows", "table_rows", "paging.Row"),
    ],
    "Settings": [
        Page("Account", "hub", "portal.Account"),
        Page("Sending rules", "tune", "throttling.SendingPolicy"),
        Page("Suppression rules", "rule", "suppression.SuppressionPolicy"),
        Page("Workflow rules", "shield", "sentinel.SentinelPolicy"),
        Page("Alerts", "notifications", "core.Alert"),
        Page("Audit log", "history", "auditlog.LogEntry"),
        Page("Users", "group", "auth.User"),
    ],
}


def sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    """The sections in unfold's format, without the lists this user may not open."""
    lists = {
        model["model"]._meta.label: model["admin_url"]
        for app in admin.site.get_app_list(request)
        for model in app["models"]
    }
    return [
        {
            "title": title,
            "collapsible": title == "Settings",
            "items": [
                {"title": page.title, "icon": page.icon, "link": link}
                for page in pages
                if (link := reverse(page.target) if ":" in page.target else lists.get(page.target))
            ],
        }
        for title, pages in SECTIONS.items()
    ]
