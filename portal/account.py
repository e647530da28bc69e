"""Keeps the account's id, time zone and address as HubSpot reports them."""

from datetime import datetime, timedelta
from zoneinfo import available_timezones

from core.alerts.kinds import clear_alert
from portal.client import TOKEN_ALERT, Api, HubSpot, Lane, is_connected
from portal.models import Account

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
    clear_alert(cause=TOKEN_ALERT)
    return account


def sync_if_stale(*, now: datetime) -> None:
    hubspot = HubSpot(Lane.COMPLETIONS)
    if is_connected() and not (hubspot.account.synced_at and now - hubspot.account.synced_at < SYNC_EVERY):
        sync_account(hubspot, now=now)
