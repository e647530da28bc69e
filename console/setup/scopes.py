"""What the HubSpot app asks for, and why."""

from typing import NamedTuple

from portal.client import Api


class Scope(NamedTuple):
    name: str
    purpose: str
    probe: str = ""  # A harmless read that needs this scope.
    is_required: bool = True


SCOPES = (
    Scope("oauth", "the account's id and time zone"),
    Scope("automation", "releasing held contacts and watching workflows", Api.FLOWS.path("flows")),
    Scope("content", "bounces, unsubscribes and sends", Api.EMAIL.path("events")),
    Scope("crm.objects.contacts.read", "reading contacts", Api.OBJECTS.path("contacts")),
    Scope("crm.objects.contacts.write", "writing enriched and imported values"),
    Scope("crm.schemas.contacts.read", "reading property types", Api.PROPERTIES.path("contacts", "email")),
    Scope("crm.schemas.contacts.write", "creating the enrichment properties"),
    Scope("crm.lists.read", "backfills and mirrored lists", Api.LISTS.path("1")),
    Scope("crm.lists.write", "mirrored lists"),
    # Only Enterprise accounts can grant these, and requiring them would keep the others from installing.
    Scope("crm.objects.custom.read", "imports into custom objects", is_required=False),
    Scope("crm.objects.custom.write", "imports into custom objects", is_required=False),
    Scope("crm.schemas.custom.read", "imports into custom objects", is_required=False),
)
