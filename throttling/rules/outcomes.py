"""Where an arrival can stand, and why."""

from django.db.models import TextChoices


class State(TextChoices):
    ALLOWED = "allowed", "Let through"
    REFUSED = "refused", "Refused"
    QUEUED = "queued", "Queued"
    QUARANTINED = "quarantined", "Quarantined"
    # Beside the queue, until the frequency cap allows an email or a release that keeps failing is retried.
    RESTING = "resting", "Held until eligible"
    PARKED = "parked", "Held: workflow is off"
    RELEASING = "releasing", "Being released"


class Reason(TextChoices):
    """The values are the `reason` output."""

    OK = "ok", "Within all limits"
    RATE_LIMITED = "rate_limited", "Over a cap"
    SUPPRESSED = "suppressed", "Suppressed"
    FREQUENCY_CAPPED = "frequency_capped", "Too many recent emails"
    REPEAT_ENROLLMENT = "repeat_enrollment", "Repeat enrollment"
    PAUSED = "paused", "Paused"
    OUTSIDE_HOURS = "outside_hours", "Outside send hours"
    NO_EMAIL = "no_email", "No email address"
    EXPIRED = "expired", "Expired"
    DISCARDED = "discarded", "Discarded"


HELD = (State.QUEUED, State.QUARANTINED, State.RESTING, State.PARKED)
ASK_AGAIN = (Reason.RATE_LIMITED, Reason.PAUSED, Reason.OUTSIDE_HOURS)
NOT_ACCEPTED = "not_accepted"  # The `detail` of a release that HubSpot refused, or keeps failing on.

# The words for each value of `Arrival.outcome`.
OUTCOMES = {
    **{state.value: state.label for state in State if state != State.REFUSED},
    **{reason.value: f"Refused: {reason.label.lower()}" for reason in Reason if reason != Reason.OK},
    Reason.EXPIRED.value: Reason.EXPIRED.label,
    Reason.DISCARDED.value: Reason.DISCARDED.label,
}
