"""The lines of the checklist that ask HubSpot. They only read."""

from collections.abc import Iterator
from contextlib import suppress

from django.conf import settings

from console.setup.checks import Button, Check
from console.setup.scopes import SCOPES
from core.connections import paths
from enrichment.models import VendorMapping
from enrichment.services.plans import PROPERTIES as OWN_PROPERTIES
from portal import properties
from portal.client import Api, HubSpot, HubSpotError, Lane, Rejected, is_connected, missing_scopes

TOKEN_INFO = "/oauth/v2/private-apps/get/access-token-info"
TOKEN, ACCOUNT, PERMISSIONS, PROPERTIES = "HubSpot token", "HubSpot account", "Scopes", "Contact properties"
WHERE_IS_THE_TOKEN = (
    "Copy the access token from the app's Distribution tab (step 1 below) into HUBSPOT_TOKEN, "
    "then restart Spillway."
)


def client() -> HubSpot:
    return HubSpot(Lane.COMPLETIONS, patience=2, alerts=False)


def run() -> Iterator[Check]:
    hubspot = client()
    try:
        details = hubspot.get(Api.ACCOUNT.path("details"))
    except HubSpotError as error:
        is_refused = not is_connected() or error.status in (401, 403)
        advice = WHERE_IS_THE_TOKEN if is_refused else "This usually passes. Check again in a minute."
        yield Check("danger" if is_refused else "warning", TOKEN, f"{error} {advice}")
        for title in (ACCOUNT, PERMISSIONS, PROPERTIES):
            yield Check("info", title, "Checked once the token works.")
        return
    yield Check("success", TOKEN, "HubSpot accepts it.")
    yield _account(str(details.get("portalId")), str(details.get("timeZone")))
    for title, check in ((PERMISSIONS, _scopes), (PROPERTIES, _properties)):
        try:
            yield check(hubspot)
        except HubSpotError as error:
            yield Check("warning", title, f"Could not be checked. {error}")


def _account(portal_id: str, time_zone: str) -> Check:
    if settings.HUBSPOT_PORTAL_ID in ("", portal_id):
        return Check("success", ACCOUNT, f"Account {portal_id}. Times are shown in its zone, {time_zone}.")
    return Check(
        "danger",
        ACCOUNT,
        f"The token belongs to account {portal_id}, but HUBSPOT_PORTAL_ID is {settings.HUBSPOT_PORTAL_ID}. "
        "Correct whichever is wrong, then restart Spillway.",
    )


def _scopes(hubspot: HubSpot) -> Check:
    granted = None
    with suppress(HubSpotError):  # HubSpot documents this call only for its older kind of token.
        granted = paths.pick("scopes", hubspot.post(TOKEN_INFO, {"tokenKey": settings.HUBSPOT_TOKEN}))
    missing = [
        f"{scope.name} ({scope.purpose})"
        for scope in SCOPES
        if scope.is_required and (scope.name not in granted if granted else _is_refused(hubspot, scope.probe))
    ]
    if missing:
        advice = "Upload the app from step 1 again and reinstall it, so that HubSpot grants them."
        return Check("danger", PERMISSIONS, f"Missing: {'; '.join(missing)}. {advice}")
    if granted:
        return Check("success", PERMISSIONS, "The token has every scope that Spillway needs.")
    detail = (
        "Every read works. HubSpot does not list this token's write scopes; a missing one raises an alert."
    )
    return Check("success", PERMISSIONS, detail)


def _is_refused(hubspot: HubSpot, path: str) -> bool:
    try:
        if path:
            hubspot.get(path, limit=1)
    except Rejected:
        return False  # "Not found" is said only to a token that may look.
    except HubSpotError as error:
        if missing_scopes(error.body):
            return True
        raise
    return False


def _properties(hubspot: HubSpot) -> Check:
    existing = properties.definitions(hubspot, "contacts", fresh=True)
    mapped = VendorMapping.objects.exclude(property__in=existing).values_list("property", "vendor__key")
    if unknown := [f"{name} (vendor {vendor})" for name, vendor in mapped]:
        advice = "Create them in HubSpot, or correct their names on the vendor's page."
        return Check("danger", PROPERTIES, f"HubSpot has no property called {', '.join(unknown)}. {advice}")
    if missing := [wanted.name for wanted in OWN_PROPERTIES if wanted.name not in existing]:
        return Check(
            "warning",
            PROPERTIES,
            f"Not in HubSpot yet: {', '.join(missing)}. The first enrichment creates them. "
            "Create them now to use them in a workflow before that.",
            Button("Create properties", "console:create_properties", "core.administer"),
        )
    return Check("success", PROPERTIES, "Those that enrichment writes are all in HubSpot.")
