"""One completion call's worth of holds: claimed and committed before the call, settled after it."""

import logging
from collections import Counter, deque
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from core.alerts.kinds import raise_alert
from core.work import leases
from portal.completions import BATCH_SIZE, LONGEST_SEND, Sent
from suppression.selectors.recipients import Recipient, suppressed_reasons
from throttling.models import Arrival
from throttling.rules.decision import ALLOWED, Decision, Turnstile
from throttling.rules.outcomes import ASK_AGAIN, NOT_ACCEPTED, Reason, State
from throttling.selectors import configuration, usage
from throttling.selectors.histories import Sends
from throttling.services import counts, transitions
from throttling.services.release import moves, strikes

logger = logging.getLogger(__name__)

LEASE = LONGEST_SEND + timedelta(seconds=10)


@dataclass
class Batch:
    now: datetime
    token: UUID = field(default_factory=uuid4)
    grants: list[Arrival] = field(default_factory=list)
    refusals: list[Arrival] = field(default_factory=list)
    # Each of them as it was, to put back if the call fails.
    before: dict[str, Arrival] = field(default_factory=dict)
    chances: list[datetime] = field(default_factory=list)  # When there may be more to send.
    is_unsorted: bool = False  # More holds must be moved before any is sent.
    size: int = BATCH_SIZE  # The most that it may hold.
    is_full: bool = False  # Someone whose turn it is did not fit.

    def make_room(self, strike_count: int) -> bool:
        """Whether a contact with that many strikes fits. If so, the call stays small enough for them."""
        size = min(self.size, strikes.largest_call(strike_count))
        fits = len(self.grants) + len(self.refusals) < size
        if fits:
            self.size = size
        self.is_full |= not fits
        return fits

    @property
    def outputs(self) -> dict[str, dict[str, str]]:
        arrivals = [*self.grants, *self.refusals]
        return {arrival.callback_id: transitions.outputs(arrival, now=self.now) for arrival in arrivals}


@transaction.atomic
def claim() -> Batch:
    """Take the slots for those whose turn it is, and fill the call up with refusals that are due."""
    counts.lock_sending()
    batch = Batch(now := timezone.now())
    if not moves.sort_holds(now=now):
        batch.is_unsorted = True
        return batch
    _grant_turns(batch)
    if batch.make_room(0):
        _add_refusals(batch)
    return batch


@transaction.atomic
def settle(batch: Batch, sent: Sent, *, earns_strike: bool) -> None:
    counts.lock_sending()
    now, told = timezone.now(), sent.accepted | sent.refused
    # A repeated call or an erasure may have taken a row back meanwhile; its slot then stays as it is.
    held = leases.still_held(Arrival, [*batch.grants, *batch.refusals])
    ours = set(held.values_list("callback_id", flat=True))
    done, refused = ours & told, ours & sent.refused
    _confirm([each for each in batch.grants if each.callback_id in done], now=now)
    Arrival.objects.filter(pk__any=[each.pk for each in batch.refusals if each.callback_id in done]).update(
        finished_at=now, due_at=None, lease_token=None
    )
    unsure = [batch.before[callback_id] for callback_id in ours & sent.unknown]
    for arrival in unsure:  # It may have landed: a slot stays spent, and a discard cannot be taken back.
        if arrival.state == State.REFUSED:
            arrival.finished_at = now
        else:
            transitions.grant(arrival, now=batch.now, slot_at=now)
    if earns_strike:
        strikes.strike(unsure, reason=sent.reason, now=now)
    transitions.update(batch.before[callback_id] for callback_id in ours - told)
    if grants := [batch.before[each.callback_id] for each in batch.grants if each.callback_id in refused]:
        _report_refused(grants, sent.reason)


def _grant_turns(batch: Batch) -> None:
    turnstiles = usage.open_turnstiles(configuration.current(), now=batch.now)
    lines = {gate_id: _ready(gate_id, turnstile, batch) for gate_id, turnstile in turnstiles.items()}
    lines = {gate_id: line for gate_id, line in lines.items() if line}
    waiting = [arrival for line in lines.values() for arrival in line]
    recipients = [Recipient(arrival.contact_id, arrival.email) for arrival in waiting]
    suppressed = dict(zip(waiting, suppressed_reasons(recipients=recipients, now=batch.now), strict=True))
    sends, judged = Sends(waiting, turnstiles), []
    while lines:
        # Gates take turns, the one that has had least of the account's caps first.
        gate_id = min(lines, key=lambda each: (turnstiles[each].taken, turnstiles[each].account_use))
        turnstile, arrival = turnstiles[gate_id], lines[gate_id].popleft()
        if not batch.make_room(arrival.strikes):
            break
        contact = transitions.contact_of(arrival, suppressed=suppressed[arrival], sends=sends)
        decision = turnstile.judge(contact)
        if decision.reason in ASK_AGAIN and turnstile.only_watches:
            # Newcomers pass freely and fill its caps, so the queue's turn would never come.
            arrival.watched_reason, decision = decision.reason, ALLOWED
        is_stopped = decision.reason in ASK_AGAIN  # Also at a gate that denies overflow: these are held.
        if is_stopped or not lines[gate_id]:
            del lines[gate_id]
            batch.chances.append(turnstile.turn_at(1))
        if is_stopped:
            continue
        turnstile.record(decision, contact)
        judged.append(arrival)
        if decision.state is State.ALLOWED:
            batch.before[arrival.callback_id] = copy(arrival)
            # Until the call is settled, its slot is dated the last moment at which it can land.
            transitions.grant(arrival, now=batch.now, slot_at=batch.now + LEASE)
            arrival.state, arrival.due_at = State.RELEASING, batch.now + LEASE
            arrival.lease_token = batch.token
            batch.grants.append(arrival)
            sends.add(arrival)
        else:
            _turn_away(arrival, decision, suppressed=suppressed[arrival], now=batch.now)
    transitions.update(judged)
    for gate_id, turnstile in turnstiles.items():
        if turnstile.taken and turnstile.pace:
            counts.record(gate_id=gate_id, tally=counts.Tally(), now=batch.now, turnstile=turnstile)


def _ready(gate_id: int, turnstile: Turnstile, batch: Batch) -> deque[Arrival]:
    """The head of a gate's queue, as far as it may be completed now."""
    line: deque[Arrival] = deque()
    if not turnstile.queued or turnstile.is_paused:
        return line
    turnstile.queued = 0  # Nobody is ahead of the head.
    queue = Arrival.objects.in_line(gate_id)
    may_go = turnstile.only_watches or turnstile.room()
    if not may_go and not turnstile.room(queue.values_list("slot_at", flat=True).first()):
        batch.chances.append(turnstile.turn_at(1))
        return line
    grace = transitions.grace()
    for arrival in queue[:BATCH_SIZE]:
        if arrival.answered_at + grace > batch.now:
            batch.chances.append(arrival.answered_at + grace)
            break
        line.append(arrival)
    return line


def _add_refusals(batch: Batch) -> None:
    refused = Arrival.objects.filter(state=State.REFUSED).unanswered().order_by("due_at")
    for arrival in refused[: batch.size - len(batch.grants) + 1]:
        assert arrival.due_at
        if arrival.due_at > batch.now:
            batch.chances.append(arrival.due_at)
            break
        if batch.make_room(arrival.strikes):
            batch.before[arrival.callback_id] = copy(arrival)
            arrival.lease_token = batch.token
            batch.refusals.append(arrival)
    Arrival.objects.filter(pk__any=[arrival.pk for arrival in batch.refusals]).update(
        lease_token=batch.token, due_at=batch.now + LEASE
    )


def _turn_away(arrival: Arrival, decision: Decision, *, suppressed: str | None, now: datetime) -> None:
    if decision.state is State.RESTING:
        transitions.hold(arrival, decision)
    else:
        arrival.state, arrival.reason, arrival.ask_again_at = decision
        arrival.due_at, arrival.detail = now, suppressed or ""


def _confirm(grants: list[Arrival], *, now: datetime) -> None:
    """HubSpot has been told by now, so that is when the slots count from."""
    Arrival.objects.filter(pk__any=[arrival.pk for arrival in grants]).update(
        state=State.ALLOWED,
        reason=Reason.OK,
        detail="",
        finished_at=now,
        slot_at=now,
        counted_at=Coalesce("counted_at", Value(now)),
        due_at=None,
        lease_token=None,
    )
    for gate_id, count in Counter(arrival.gate_id for arrival in grants if not arrival.counted_at).items():
        counts.record(gate_id=gate_id, tally=counts.Tally(sent=count), now=now)


def _report_refused(arrivals: list[Arrival], reason: str) -> None:
    """HubSpot does not say whether it acted on a completion that it refuses, so each counts as sent."""
    for arrival in arrivals:
        logger.warning("A release was refused. %s", reason, extra={"execution_id": arrival.callback_id})
    # A second attempt is expected to be refused if the first landed.
    if first_attempts := [arrival.pk for arrival in arrivals if not arrival.sent_at]:
        Arrival.objects.filter(pk__any=first_attempts).update(detail=NOT_ACCEPTED)
        raise_alert(
            cause="throttling.release_refused",
            title="HubSpot refused to release held contacts",
            detail=f"{reason} They may have left their workflow. If this happens to every contact, "
            "hold everything and check that the token belongs to the app that has the gate action.",
            link="/admin/throttling/arrival/?show=not_accepted",
        )
