"""The APIs whose end HubSpot has announced, and which version of each this account answers."""

import re
from dataclasses import dataclass

from core.connections import http, paths
from portal.models import ApiVersion

_SAYS_WITHDRAWN = re.compile(r"sunset|deprecat|retired|no longer", re.IGNORECASE)


@dataclass(frozen=True)
class RetiringApi:
    name: str
    prefix: str
    listing: str  # A path under the prefix that every account has, so that a 404 there means the API's end.
    listed_under: str
    without_it: str
    successors: tuple[str, ...] = ()  # In order of preference.


WORKFLOWS = RetiringApi(
    "workflows",
    "/automation/v4",
    "/flows",
    "results",
    "Whether workflows are protected is unknown, and Spillway cannot turn one off.",
    # HubSpot has published the last and announced the one before. The others are its possible stable names.
    (
        "/automation/2027-03",
        "/automation/v4/2027-03",
        "/automation/v4/2027-03-beta",
        "/automation/2026-09-beta",
    ),
)
TOTALS = RetiringApi(
    "enrollment totals",
    "/automation/v3",
    "/workflows",
    "workflows",
    "The rates of workflows that have no gate are unknown, so a runaway there would go unnoticed.",
)
EMAIL_EVENTS = RetiringApi(
    "email events",
    "/email/public/v1",
    "/events",
    "events",
    "New unsubscribes, bounces and complaints are unknown, as are emails that passed no gate. "
    "Gates still refuse a contact whom HubSpot marks as opted out or bounced.",
)
RETIRING = {api.name: api for api in (WORKFLOWS, TOTALS, EMAIL_EVENTS)}


def covering(path: str) -> RetiringApi | None:
    return next((api for api in RETIRING.values() if path.startswith(f"{api.prefix}/")), None)


def prefix_in_use(api: RetiringApi) -> str:
    """Empty once the API is withdrawn with no successor."""
    moved = ApiVersion.objects.filter(api=api.name).first()
    return moved.prefix if moved else api.prefix


def is_withdrawn(api: RetiringApi) -> bool:
    return not prefix_in_use(api)


def moved() -> dict[RetiringApi, str]:
    """Those that have left their first prefix, each with the one in use."""
    return {RETIRING[each.api]: each.prefix for each in ApiVersion.objects.filter(api__in=RETIRING)}


def may_mean_withdrawn(reply: http.Reply) -> bool:
    """HubSpot does not document how a withdrawn API answers."""
    message = str(paths.pick("message", reply.body))
    return reply.status in (404, 410) or (
        reply.status in (400, 403) and bool(_SAYS_WITHDRAWN.search(message))
    )


def use(api: RetiringApi, prefix: str) -> None:
    if prefix == api.prefix:
        ApiVersion.objects.filter(api=api.name).delete()
    else:
        ApiVersion.objects.update_or_create(api=api.name, defaults={"prefix": prefix})
