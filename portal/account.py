"""Keeps the account's details as HubSpot reports them, and notices when a refusal is over."""

from datetime import datetime, timedelta
from zoneinfo import available_timezones

from core.models import Heartbeat
from portal import access, alerts, versions
from portal.callers import SIGNED_HEARTBEAT
from portal.client import Api, HubSpot, Lane
from portal.models import Account, ProjectDownload
from portal.scopes import Scope

SYNC_EVERY = timedelta(minutes=15)


def sync_account(hubspot: HubSpot, *, now: datetime) -> Account:
    """Raises HubSpotError."""
    details, account = hubspot.get(Api.ACCOUNT.path("details")), hubspot.account
    account.portal_id = str(details.get("portalId") or account.portal_id)
    account.ui_domain = str(details.get("uiDomain") or account.ui_domain)
    if details.get("timeZone") in available_timezones():
        account.time_zone = details["timeZone"]
    account.synced_at = now
    account.save(update_fields=["portal_id", "ui_domain", "time_zone", "synced_at"])
    alerts.token_refused.clear()
    return account


def keep_up(*, now: datetime) -> None:
    """Do whatever is due. Raises HubSpotError."""
    _note_address(now=now)
    hubspot = HubSpot(Lane.COMPLETIONS)
    for key in alerts.scope_missing.open_alerts().values_list("subject", flat=True):
        if not access.is_refused(hubspot, Scope.from_key(key)):
            alerts.scope_missing.clear(subject=key)
    if alerts.daily_limit.open_alerts().exists():
        # A call that surely counts against the limit, which the account's details may not.
        hubspot.get(Api.OBJECTS.path("contacts"), limit=1)
        alerts.daily_limit.clear()
    synced_at = hubspot.account.synced_at
    if not synced_at or now - synced_at >= SYNC_EVERY or alerts.token_refused.open_alerts().exists():
        sync_account(hubspot, now=now)
        for api in versions.moved():
            hubspot.find_version(api)


def _note_address(*, now: datetime) -> None:
    """An app whose download is not on record shows its address by calling it."""
    address = ProjectDownload.present_address()
    calls = Heartbeat.objects.filter(name=SIGNED_HEARTBEAT)
    if address and not ProjectDownload.addresses() and calls.exists():
        ProjectDownload.objects.create(downloaded_at=now, address=address)
