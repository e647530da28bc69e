"""What happened to an arrival, in words that can be pasted to sales."""

from datetime import datetime, timedelta

from django.contrib.humanize.templatetags.humanize import apnumber
from django.template.defaultfilters import pluralize

from core.text.clock import briefly
from core.text.rates import Rate, format_span
from throttling import selectors
from throttling.models import Arrival, SendingPolicy
from throttling.rules.outcomes import NOT_ACCEPTED, Reason, State

_WHY: dict[str, str] = {
    Reason.RATE_LIMITED: "the sending limit was reached",
    Reason.REPEAT_ENROLLMENT: "this workflow had just sent them the same email",
    Reason.PAUSED: "sending was paused",
    Reason.OUTSIDE_HOURS: "it was outside send hours",
    Reason.NO_EMAIL: "the contact has no email address",
    Reason.EXPIRED: "it was held until its deadline passed",
    Reason.DISCARDED: "it was held, and an operator discarded it",
}
_SUPPRESSED = {
    "spam_complaint": "they reported an email as spam",
    "unsubscribed": "they unsubscribed",
    "hard_bounce": "their address bounced",
    "erased": "their data was erased",
}


def sentence(arrival: Arrival, *, confirmed_at: datetime | None, now: datetime) -> str:
    if confirmed_at:
        return f"Sent {briefly(confirmed_at, now=now)}: HubSpot confirmed it."
    if arrival.state == State.ALLOWED:
        allowed = f"Allowed {briefly(arrival.sent_at or now, now=now)}"
        if arrival.detail == NOT_ACCEPTED:
            return f"{allowed}, but HubSpot did not accept the release: it was probably not sent."
        return f"{allowed}, but HubSpot has not confirmed sending it."
    if arrival.state == State.REFUSED:
        at = briefly(arrival.finished_at or now, now=now)
        why = why_refused(arrival, frequency_cap=SendingPolicy.load().frequency_cap, now=now)
        if arrival.sent_at:
            return f"Perhaps sent {briefly(arrival.sent_at, now=now)}; stopped on a second try {at}: {why}."
        return f"Not sent {at}: {why}."
    return f"Not sent yet, held since {briefly(arrival.received_at, now=now)}: {_why_held(arrival, now)}."


def why_refused(arrival: Arrival, *, frequency_cap: Rate | None, now: datetime) -> str:
    if arrival.reason == Reason.SUPPRESSED:
        return _SUPPRESSED.get(arrival.detail, "they are on the do-not-mail list")
    if arrival.reason == Reason.FREQUENCY_CAPPED:
        return _too_many(arrival, frequency_cap, now)
    return _WHY[arrival.reason] + ("; the workflow has not asked again" if arrival.is_awaited else "")


def _why_held(arrival: Arrival, now: datetime) -> str:
    if arrival.state == State.QUARANTINED:
        return "the workflow enrolled unusually many contacts, and an operator has to decide"
    if arrival.state == State.WORKFLOW_OFF:
        return "the workflow is turned off"
    if arrival.state == State.UNTIL_ELIGIBLE and arrival.reason != Reason.FREQUENCY_CAPPED:
        return f"HubSpot fails on its release; the next try is {briefly(arrival.due_at or now, now=now)}"
    if arrival.state == State.UNTIL_ELIGIBLE:
        return _too_many(arrival, SendingPolicy.load().frequency_cap, now)
    if arrival.state == State.RELEASING:
        return "it is being released now"
    backlog = selectors.backlogs(now=now)[arrival.gate_id]
    if backlog.status.is_paused:
        return "sending is paused"
    if not (turn := backlog.turn_of(arrival)):
        return "it is being released now"
    if turn.expires:
        return f"the queue is too long, and the hold will expire {briefly(arrival.deadline or now, now=now)}"
    return f"waiting its turn, expected {briefly(turn.at, now=now)}"


def _too_many(arrival: Arrival, cap: Rate | None, now: datetime) -> str:
    why = "too many recent emails"
    if cap:
        days, rest = divmod(cap.window, timedelta(days=1))
        window = format_span(cap.window) if rest else f"{apnumber(days)} day{pluralize(days)}"
        why = f"{apnumber(cap.count)} email{pluralize(cap.count)} in {window}"
    return f"{why}; eligible again {briefly(arrival.ask_again_at, now=now)}" if arrival.ask_again_at else why
