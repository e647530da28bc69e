"""HubSpot's email events and subscription timeline, and what their items mean for suppression."""

import logging
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, TypeVar

import msgspec

from core.text.emails import is_domain, parse_addresses
from suppression.rules.reasons import Change, Reason

logger = logging.getLogger(__name__)

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_YEAR_3000 = 32_503_680_000_000
_Timestamp = Annotated[int, msgspec.Meta(ge=0, le=_YEAR_3000)]
_Id = Annotated[str, msgspec.Meta(pattern=r"^[\w-]{1,64}$")]
_Recipient = Annotated[str, msgspec.Meta(max_length=500)]

# The one bounce category that is hard by every account. The timeline gives HubSpot's verdict on the rest.
_HARD_CATEGORY = "UNKNOWN_USER"


def to_milliseconds(moment: datetime) -> int:
    return (moment - EPOCH) // _MILLISECOND


def _change(
    recipient: str, at: datetime, verdict: str, source: str, subscription: object
) -> Iterator[Change]:
    """HubSpot also reports a bounce or a complaint as an unsubscribe: the source tells them apart."""
    if verdict == "SUBSCRIBED":
        reason = None
    elif verdict == "REPORTED_SPAM" or source == "SOURCE_SPAM_REPORT":
        reason = Reason.SPAM_COMPLAINT
    elif verdict == "BOUNCED" or source == "SOURCE_NON_DELIVERY_REPORT":
        reason = Reason.HARD_BOUNCE
    elif verdict == "UNSUBSCRIBED":
        reason = Reason.UNSUBSCRIBED
    else:
        return
    subscription_id = str(subscription or "") if reason in (None, Reason.UNSUBSCRIBED) else ""
    for address in parse_addresses(recipient):
        if not is_domain(address):
            yield Change(address, reason, at, subscription_id, by_recipient=source == "SOURCE_RECIPIENT")


class _Reference(msgspec.Struct):
    id: _Id


class _SubscriptionStatus(msgspec.Struct):
    id: int | _Id | None = None
    status: str = ""


class Event(msgspec.Struct, rename="camel"):
    id: _Id
    created: _Timestamp
    type: str
    recipient: _Recipient
    category: str | None = None
    source: str | None = None
    bounced: bool | None = None
    portal_subscription_status: str | None = None
    subscriptions: list[_SubscriptionStatus] | None = None
    sent_by: _Reference | None = None

    @property
    def at(self) -> datetime:
        return EPOCH + self.created * _MILLISECOND

    def changes(self) -> Iterator[Change]:
        verdicts: list[tuple[str, object]] = []
        if self.type == "SPAMREPORT":
            verdicts = [("REPORTED_SPAM", None)]
        elif self.bounced or (self.type == "BOUNCE" and self.category == _HARD_CATEGORY):
            verdicts = [("BOUNCED", None)]
        elif self.type == "STATUSCHANGE":
            verdicts = [(self.portal_subscription_status or "", None)]
            verdicts += [(item.status, item.id) for item in self.subscriptions or ()]
        for verdict, subscription in verdicts:
            yield from _change(self.recipient, self.at, verdict, self.source or "", subscription)


class _TimelineChange(msgspec.Struct, rename="camel"):
    change_type: str = ""
    change: str = ""
    source: str | None = None
    subscription_id: int | _Id | None = None


class TimelineItem(msgspec.Struct, rename={"reported": "changes"}):
    timestamp: _Timestamp
    recipient: _Recipient
    reported: list[_TimelineChange] = []

    @property
    def at(self) -> datetime:
        return EPOCH + self.timestamp * _MILLISECOND

    def changes(self) -> Iterator[Change]:
        for item in self.reported:
            verdict = item.change
            if item.change_type.endswith(("_BOUNCE", "_SPAM_REPORT")):
                if verdict == "SUBSCRIBED":
                    continue  # HubSpot cleared its own mark, which is not the person subscribing.
                verdict = "BOUNCED" if item.change_type.endswith("_BOUNCE") else "REPORTED_SPAM"
            yield from _change(self.recipient, self.at, verdict, item.source or "", item.subscription_id)


Item = TypeVar("Item", Event, TimelineItem)


def parse_items(raw_items: Iterable[object], kind: type[Item]) -> list[Item]:
    """Parse a page item by item, so that a malformed one cannot stall those behind it."""
    items = []
    for raw in raw_items:
        try:
            items.append(msgspec.convert(raw, kind, strict=False))
        except (msgspec.ValidationError, UnicodeError) as error:
            logger.warning("Skipped a malformed HubSpot %s: %s", kind.__name__, error)
    return items
