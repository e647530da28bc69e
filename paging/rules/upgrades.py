"""What a source that 0.1.0 stored or exported lacks, because a preset's settings are copied into it."""

from collections.abc import Mapping
from typing import Any

from core.connections.paths import MAX_PATH_LENGTH
from paging.rules.objects import CONTACTS

NOT_CANCELLED = "!(cancelled || refunded)"
STATUS = {
    "path": "(cancelled || refunded) && 'Cancelled' || status",
    "property": "event_registration_status",
    "overwrite": True,
}


def is_old_export(table: Mapping[str, Any]) -> bool:
    """An export spells out every key, so its blanks are nobody's choice. 0.1.0 had no `gives_way`."""
    return {"keep", "max_pages", "since_format"} <= table.keys() and "gives_way" not in table


def for_cancellations(table: Mapping[str, Any]) -> dict[str, Any]:
    """What lets an Eventbrite source handle cancelled tickets, where it has no way of its own."""
    keep, mappings = table.get("keep"), table.get("mappings")
    if (table.get("preset"), table.get("records")) != ("eventbrite", "attendees"):
        return {}
    changes: dict[str, Any] = {}
    if isinstance(keep, str) and "cancelled" not in keep:
        both = f"({keep}) && {NOT_CANCELLED}" if keep else NOT_CANCELLED
        changes["keep"] = both if len(both) <= MAX_PATH_LENGTH else keep
    if (
        isinstance(mappings, list)
        and table.get("object_type") == CONTACTS
        and not any(map(_tells_status, mappings))
    ):
        changes["mappings"] = [*mappings, STATUS]
    return changes


def _tells_status(mapping: Any) -> bool:
    if not isinstance(mapping, dict):
        return False
    path = str(mapping.get("path"))
    return path == "status" or "cancelled" in path or mapping.get("property") == STATUS["property"]
