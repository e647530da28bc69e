"""Tells HubSpot that blocked actions may go on."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from core.connections.limiter import Permit
from portal.client import LONGEST_CALL, Api, HubSpot, Rejected, Unavailable
from portal.crm.reading import halves
from portal.models import Account

BATCH_SIZE = 100
# A completion that overtakes our BLOCK answer on its way to HubSpot may be lost.
BLOCK_GRACE = timedelta(seconds=3)
# No further call of a batch that is being split starts later than this.
SPLIT_SECONDS = 5
LONGEST_SEND = LONGEST_CALL + timedelta(seconds=SPLIT_SECONDS)


@dataclass
class Sent:
    """Each callback id is in exactly one of the four sets."""

    accepted: set[str] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)  # For good: expired, unknown or completed before.
    unknown: set[str] = field(default_factory=set)  # No clear answer: it may have landed. Send it again.
    not_sent: set[str] = field(default_factory=set)  # Certainly did not land. Send it again.
    wait: float = 0  # Seconds before sending again.
    reason: str = ""


def block_grace() -> timedelta:
    return Account.load().block_grace or BLOCK_GRACE


def complete(
    hubspot: HubSpot, outputs: Mapping[str, Mapping[str, str]], *, permit: Permit | None = None
) -> None:
    """One call. Raises HubSpotError."""
    inputs = [
        {
            "callbackId": callback_id,
            "outputFields": {"hs_execution_state": "SUCCESS", **fields},
            "typedOutputs": {},
        }
        for callback_id, fields in outputs.items()
    ]
    hubspot.request("POST", Api.CALLBACKS.path("complete"), json={"inputs": inputs}, permit=permit)


def send(hubspot: HubSpot, outputs: Mapping[str, Mapping[str, str]], *, permit: Permit | None = None) -> Sent:
    """Complete up to BATCH_SIZE actions, given as callback id: outputs, in order. Never raises.

    A `permit` from `hubspot.limiter.reserve` starts the call at once. For more speed, run several batches
    on a CallPool.
    """
    sent = Sent()
    callback_ids, size = list(outputs), hubspot.account.completion_batch or BATCH_SIZE
    starts = reversed(range(0, len(outputs), size))
    batches: list[Sequence[str]] = [callback_ids[start : start + size] for start in starts]
    stop_at = time.monotonic() + SPLIT_SECONDS
    while batches and not sent.wait and time.monotonic() < stop_at:
        batch = batches.pop()
        try:
            complete(hubspot, {callback_id: outputs[callback_id] for callback_id in batch}, permit=permit)
            sent.accepted.update(batch)
        except Rejected as rejection:
            # There is no result per item, so halving is the only way to find the bad one.
            sent.reason = str(rejection)
            if len(batch) == 1:
                sent.refused.update(batch)
            else:
                batches += reversed(halves(batch))  # The first half is popped first.
        except Unavailable as outage:
            was_in_rejected_batch = len(batch) < len(outputs)
            (sent.unknown if outage.may_have_landed or was_in_rejected_batch else sent.not_sent).update(batch)
            sent.wait, sent.reason = max(outage.wait, 0.01), str(outage)
        permit = None
    # These were part of a rejected batch, and HubSpot does not say whether it applied the rest of it.
    sent.unknown.update(callback_id for batch in batches for callback_id in batch)
    return sent
