"""Calls HubSpot's API within the account's allowance."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from enum import Enum
from typing import Any
from urllib.parse import quote

from django.conf import settings
from django.core.cache import cache
from django.utils import timezone
from redis import RedisError

from core.alerts.kinds import raise_alert
from core.connections import http, paths
from core.connections.limiter import Limiter, Permit
from core.connections.response_rules import requested_wait
from core.secrets import own_secrets, redact
from core.work.progress import TryLater
from portal.models import Account

TIMEOUT_SECONDS = 15
LONGEST_CALL = timedelta(seconds=http.longest_call(TIMEOUT_SECONDS))
TOKEN_ALERT = "hubspot:token"
# The daily allowance is shared with the account's other apps.
BULK_DAILY_SHARE = 0.5
OUTAGE_WAIT = 5

_RATE_LIMIT_WAIT = 10
_REFUSAL_WAIT = 60
_REJECTIONS = (400, 404, 405, 409, 410, 413, 414, 422)
_DAILY_USAGE = "hubspot:daily"
_DAILY_USAGE_EVERY = timedelta(seconds=5)


class Api(Enum):
    """HubSpot puts the version in a different place in each API, and retires them at different times."""

    ACCOUNT = "/account-info/2026-09"
    ASSOCIATIONS = "/crm/associations/2026-09"
    CALLBACKS = "/automation/actions/callbacks/2026-09"
    EMAIL = "/email/public/v1"
    FLOWS = "/automation/v4"
    LISTS = "/crm/lists/2026-09"
    OBJECTS = "/crm/objects/2026-09"
    PROPERTIES = "/crm/properties/2026-09"
    WORKFLOWS_V3 = "/automation/v3"

    def path(self, *segments: str) -> str:
        """`Api.FLOWS.path("flows", flow_id)`. Each segment is escaped."""
        return "/".join([self.value, *(quote(segment, safe="") for segment in segments)])


class Lane(Enum):
    """How full a kind of work may fill the allowance. What is left is reserved for the lanes above it."""

    SAFETY = 1.0
    COMPLETIONS = 0.9
    BULK = 0.75


class HubSpotError(Exception):
    """The text is fit to show to an operator."""

    def __init__(self, reason: str, *, status: int = 0, body: Any = None) -> None:
        super().__init__(reason)
        self.status = status
        self.body = body


class Rejected(HubSpotError):
    """HubSpot will never accept this request."""


class Unavailable(HubSpotError, TryLater):
    """Try again in `wait` seconds. Covers limits, outages, and a token that is missing or refused."""

    def __init__(self, reason: str, *, wait: float, may_have_landed: bool = False, **more: Any) -> None:
        super().__init__(reason, **more)
        self.wait = wait
        self.may_have_landed = may_have_landed


@dataclass(frozen=True)
class DailyUsage:
    used: int
    limit: int


def is_connected() -> bool:
    return bool(settings.HUBSPOT_TOKEN)


def daily_usage() -> DailyUsage | None:
    """As HubSpot last reported it, for all of the account's private apps."""
    with suppress(RedisError):
        return cache.get(_DAILY_USAGE)
    return None


class HubSpot:
    """Make one where the database is at hand; then share it between the threads of a `CallPool`.

    A call waits up to `patience` seconds for the allowance. With `alerts` off, a bad token only raises.
    """

    def __init__(
        self, lane: Lane, *, patience: float = 10, timeout: float = TIMEOUT_SECONDS, alerts: bool = True
    ) -> None:
        self.account = Account.load()
        self.limiter = Limiter("hubspot", [self.account.api_limit], lane=lane.name, share=lane.value)
        self._patience = patience
        self._timeout = timeout
        self._alerts = alerts
        self._note_usage_at = timezone.now()

    def get(self, path: str, **query: Any) -> Any:
        """Parameters that are None are left out."""
        return self.request(
            "GET", path, query={name: value for name, value in query.items() if value is not None}
        )

    def post(self, path: str, json: Any) -> Any:
        return self.request("POST", path, json=json)

    def put(self, path: str, json: Any) -> Any:
        return self.request("PUT", path, json=json)

    def request(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        json: Any = None,
        permit: Permit | None = None,
    ) -> Any:
        """One attempt. Returns the parsed body, None for a 204. Raises Rejected or Unavailable."""
        if not is_connected():
            raise Unavailable("HUBSPOT_TOKEN is not set.", wait=_REFUSAL_WAIT)
        try:
            with self.limiter.spending(permit or self._wait_for_permit()):
                reply = http.send(
                    method,
                    settings.HUBSPOT_API_URL + path,
                    query=query,
                    json=json,
                    headers={"Authorization": f"Bearer {settings.HUBSPOT_TOKEN}"},
                    timeout=self._timeout,
                )
        except http.CallFailed as failure:
            reason = f"HubSpot: {failure}"
            raise Unavailable(reason, wait=OUTAGE_WAIT, may_have_landed=failure.may_have_landed) from failure
        self._note_daily_usage(reply.headers)
        if reply.status == 204 or (reply.is_success and reply.body is not None):
            return reply.body
        raise self._error(reply)

    def _wait_for_permit(self) -> Permit:
        reservation = self.limiter.wait_for_one(patience=self._patience)
        if not reservation.permits:
            raise Unavailable("Waiting for HubSpot's API allowance.", wait=reservation.wait)
        return reservation.permits[0]

    def _error(self, reply: http.Reply) -> HubSpotError:
        status, body = reply.status, reply.body
        message = redact(str(paths.pick("message", body) or "no explanation"), own_secrets())[:500]
        reason = f"HubSpot answered {status}: {message}"
        if status in _REJECTIONS and not reply.is_html:
            return Rejected(reason, status=status, body=body)
        wait = requested_wait(reply.headers, now=timezone.now())
        if status in (429, 477):
            is_daily = paths.pick("policyName", body) == "DAILY"
            wait = self._seconds_to_midnight() if is_daily else wait or _RATE_LIMIT_WAIT
            self.limiter.pause(wait)
        elif status == 401 or paths.pick("category", body) == "MISSING_SCOPES":
            wait = _REFUSAL_WAIT
            if self._alerts:
                _alert_about_token(reason, missing_scopes(body))
        may_have_landed = status >= 500 or status == 408 or reply.is_success
        return Unavailable(
            reason, wait=wait or OUTAGE_WAIT, may_have_landed=may_have_landed, status=status, body=body
        )

    def _note_daily_usage(self, headers: Mapping[str, str]) -> None:
        limit = headers.get("x-hubspot-ratelimit-daily", "")
        left = headers.get("x-hubspot-ratelimit-daily-remaining", "")
        if not (limit.isdecimal() and left.isdecimal()):
            return
        usage = DailyUsage(int(limit) - int(left), int(limit))
        if usage.used >= usage.limit * BULK_DAILY_SHARE:
            Limiter("hubspot", [], lane=Lane.BULK.name).pause(self._seconds_to_midnight(), lane_only=True)
        if (now := timezone.now()) >= self._note_usage_at:
            self._note_usage_at = now + _DAILY_USAGE_EVERY
            with suppress(RedisError):
                cache.set(_DAILY_USAGE, usage, self._seconds_to_midnight())

    def _seconds_to_midnight(self) -> float:
        now = timezone.localtime(timezone=self.account.zone)
        midnight = datetime.combine(now.date() + timedelta(days=1), time(), now.tzinfo)
        return midnight.timestamp() - now.timestamp()


def missing_scopes(error_body: Any) -> list[str]:
    return sorted(map(str, paths.pick("errors[].context.requiredGranularScopes[]", error_body) or []))


def _alert_about_token(reason: str, scopes: list[str]) -> None:
    raise_alert(
        cause=f"hubspot:scopes:{','.join(scopes)}" if scopes else TOKEN_ALERT,
        title=f"The HubSpot token lacks a scope: {' or '.join(scopes)}"
        if scopes
        else "HubSpot refuses the token",
        detail=f"{reason} The work that needs it waits, and none is lost.",
        link="/admin/setup/",
    )
