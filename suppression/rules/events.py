"""What HubSpot's email events and subscription timeline mean for suppression."""

from collections.abc import Iterator
from datetime import datetime

from core.text.emails import is_domain, parse_addresses
from portal.email_events.items import EmailEvent, TimelineItem
from suppression.rules.reasons import Change, SuppressionReason

# The one bounce category that is hard by every account. The timeline gives HubSpot's verdict on the rest.
_HARD_CATEGORY = "UNKNOWN_USER"


def changes_in(item: EmailEvent | TimelineItem) -> Iterator[Change]:
    return _in_event(item) if isinstance(item, EmailEvent) else _in_timeline(item)


def _in_event(event: EmailEvent) -> Iterator[Change]:
    verdicts: list[tuple[str, object]] = []
    if event.type == "SPAMREPORT":
        verdicts = [("REPORTED_SPAM", None)]
    elif event.bounced or (event.type == "BOUNCE" and event.category == _HARD_CATEGORY):
        verdicts = [("BOUNCED", None)]
    elif event.type == "STATUSCHANGE":
        verdicts = [(event.portal_subscription_status or "", None)]
        verdicts += [(item.status, item.id) for item in event.subscriptions or ()]
    for verdict, subscription in verdicts:
        yield from _change(event.recipient, event.at, verdict, event.source or "", subscription)


def _in_timeline(item: TimelineItem) -> Iterator[Change]:
    for each in item.changes:
        verdict = each.change
        if each.change_type.endswith(("_BOUNCE", "_SPAM_REPORT")):
            if verdict == "SUBSCRIBED":
                continue  # HubSpot cleared its own mark, which is not the person subscribing.
            verdict = "BOUNCED" if each.change_type.endswith("_BOUNCE") else "REPORTED_SPAM"
        yield from _change(item.recipient, item.at, verdict, each.source or "", each.subscription_id)


def _change(
    recipient: str, at: datetime, verdict: str, source: str, subscription: object
) -> Iterator[Change]:
    """HubSpot also reports a bounce or a complaint as an unsubscribe: the source tells them apart."""
    if verdict == "SUBSCRIBED":
        reason = None
    elif verdict == "REPORTED_SPAM" or source == "SOURCE_SPAM_REPORT":
        reason = SuppressionReason.SPAM_COMPLAINT
    elif verdict == "BOUNCED" or source == "SOURCE_NON_DELIVERY_REPORT":
        reason = SuppressionReason.HARD_BOUNCE
    elif verdict == "UNSUBSCRIBED":
        reason = SuppressionReason.UNSUBSCRIBED
    else:
        return
    subscription_id = str(subscription or "") if reason in (None, SuppressionReason.UNSUBSCRIBED) else ""
    for address in parse_addresses(recipient):
        if not is_domain(address):
            yield Change(address, reason, at, subscription_id, by_recipient=source == "SOURCE_RECIPIENT")
