"""Finds out whether the token has a scope, with calls that change nothing."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from django.conf import settings

from core.connections import paths
from portal import scopes
from portal.client import Api, HubSpot, HubSpotError, MissingScope, Rejected, Unavailable, Withdrawn
from portal.scopes import Scope

TOKEN_INFO = "/oauth/v2/private-apps/get/access-token-info"


def listed_scopes(hubspot: HubSpot) -> set[str] | None:
    """None if HubSpot will not say: it documents this call only for its older kind of token."""
    with suppress(HubSpotError):
        listed = paths.pick("scopes", hubspot.post(TOKEN_INFO, {"tokenKey": settings.HUBSPOT_TOKEN}))
        return set(listed) if listed else None
    return None


def is_refused(hubspot: HubSpot, scope: Scope) -> bool:
    """Tries each API that needs the scope. Raises Unavailable."""
    for probe in _probes(hubspot, scope):
        try:
            probe()
        except MissingScope:
            return True
        except (Rejected, Withdrawn):
            continue  # "Not found" and "no inputs" are said only to a token that may ask.
    return False


def _probes(hubspot: HubSpot, scope: Scope) -> list[Callable[[], object]]:
    def read(path: str, **query: int) -> Callable[[], object]:
        return partial(hubspot.get, path, **query)

    def write_nothing(path: str) -> Callable[[], object]:
        return partial(hubspot.post, path, {"inputs": []})

    def complete_nobody() -> None:
        try:
            hubspot.post(Api.CALLBACKS.path("complete"), {"inputs": []})
        except Unavailable as error:
            if error.status != 500:  # It may get one every time. An outage fails the reads after it too.
                raise

    match scope.name.split("."):
        case ["automation"]:
            return [
                complete_nobody,
                read(Api.FLOWS.path("flows"), limit=1),
                read(Api.WORKFLOWS_V3.path("workflows")),
            ]
        case ["content"]:
            return [
                read(Api.EMAIL.path(*feed), limit=1) for feed in (["events"], ["subscriptions", "timeline"])
            ]
        case ["crm", "lists", "read"]:
            return [read(Api.LISTS.path("0"))]
        case ["crm", "lists", "write"]:
            return [partial(hubspot.put, Api.LISTS.path("0", "memberships", "add"), [])]
        case _ if scope.object_type == scopes.CUSTOM:
            return []  # It takes a particular custom object to try these.
        case ["crm", "schemas", _, "read"]:
            return [read(Api.PROPERTIES.path(scope.object_type, "hs_object_id"))]
        case ["crm", "schemas", _, "write"]:
            return [write_nothing(Api.PROPERTIES.path(scope.object_type, "batch", "create"))]
        case ["crm", "objects", _, "read"]:
            return [read(Api.OBJECTS.path(scope.object_type), limit=1)]
        case _ if scope.object_type:
            return [write_nothing(Api.OBJECTS.path(scope.object_type, "batch", "update"))]
    return [read(Api.ACCOUNT.path("details"))]
