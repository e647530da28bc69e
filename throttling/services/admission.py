"""Decides and stores a batch of arrivals in one transaction. This is the hot path."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db import connection, transaction
from django.utils import timezone

from portal import contacts
from portal.calls import Answer, BadRequest, Call
from sentinel.services.counting import Enrollment, count_enrollments
from suppression.rules.reasons import ERASED
from suppression.selectors.recipients import Recipient, suppressed_reasons
from throttling.models import Arrival, Gate
from throttling.rules.decision import ALLOWED, Decision
from throttling.rules.enrollments import Visit
from throttling.rules.outcomes import ASK_AGAIN, Reason, State
from throttling.selectors import configuration, usage
from throttling.selectors.configuration import Configuration
from throttling.selectors.histories import Sends, Visits
from throttling.services import counts, gates, transitions


@dataclass(slots=True)
class _Request:
    gate: Gate
    arrival: Arrival  # Unsaved, unless the call turns out to be a repeat.
    suppressed: str | None
    awaited: Visit | None  # The refusal that this call comes back from.


@transaction.atomic
def admit(calls: Sequence[Call]) -> list[Answer]:
    """Answer each call, in order. Raises BadRequest for an execution id that is someone else's."""
    counts.lock_identities(shared=True)
    settings = configuration.current()
    if unknown := {call.key for call in calls} - settings.gates.keys():
        gates.create_unknown_gates(keys=unknown)
        settings = configuration.current()
    merged = contacts.current_ids([call.object_id for call in calls])
    first_calls = {call.callback_id: call for call in reversed(calls)}
    requests = _look_up([call for call in calls if first_calls[call.callback_id] is call], settings, merged)

    # All that comes before this runs alongside other processes' batches.
    counts.lock_sending()
    batch = _Batch(requests.values(), settings, now=timezone.now())
    batch.decide()

    answers = []
    for call in calls:
        arrival = requests[call.callback_id].arrival
        # Custom code picks its own ids, and must not be handed the `true` that another contact got.
        is_theirs = arrival.contact_id in ("", merged.get(call.object_id, call.object_id))
        if not (call.can_block or (is_theirs and arrival.gate_id == settings.gates[call.key].pk)):
            raise BadRequest("execution_id was already used for another contact or gate.")
        answers.append(transitions.answer(arrival, now=batch.now))
    return answers


def _look_up(calls: Sequence[Call], settings: Configuration, merged: dict[str, str]) -> dict[str, _Request]:
    """What no other arrival can change, by callback id."""
    now, arrivals, recipients = timezone.now(), [], []
    for call in calls:
        contact_id = merged.get(call.object_id, call.object_id)
        recipients.append(Recipient(contact_id, call.email, call.properties))
        arrivals.append(
            Arrival(
                **call.columns(now=now) | {"contact_id": contact_id},
                gate_id=settings.gates[call.key].pk,
                action_id=call.action_id,
                enrollment_id=call.enrollment_id,
                can_wait=call.can_block,
            )
        )
    suppressions, visits = suppressed_reasons(recipients=recipients, now=now), Visits(arrivals)
    return {
        call.callback_id: _Request(settings.gates[call.key], arrival, suppressed, visits.place(arrival))
        for call, arrival, suppressed in zip(calls, arrivals, suppressions, strict=True)
    }


class _Batch:
    """The part that runs under the sending lock."""

    def __init__(self, requests: Collection[_Request], settings: Configuration, *, now: datetime) -> None:
        self.now = now
        self._requests = requests
        self._stored = _stored([request.arrival.callback_id for request in requests])
        gate_ids = {each.gate.pk for each in requests} | {each.gate_id for each in self._stored.values()}
        self._turnstiles = usage.open_turnstiles(settings, gate_ids=gate_ids, now=now)
        self._tallies: defaultdict[int, counts.Tally] = defaultdict(counts.Tally)

    def decide(self) -> None:
        new, to_judge = [], []
        for request in self._requests:
            if stored := self._stored.get(request.arrival.callback_id):
                request.arrival, request.awaited = stored, None
            else:
                request.arrival.received_at = self.now
                new.append(request.arrival)
            request.arrival.answered_at = self.now
            if not (stored and self._answer_stands(stored)):
                to_judge.append(request)
        enrollments = [
            Enrollment(each.arrival.workflow_id, each.gate.key, each.arrival.is_first and not each.arrival.pk)
            for each in to_judge
        ]
        incident_ids = count_enrollments(enrollments=enrollments, now=self.now)
        sends = Sends([request.arrival for request in to_judge], self._turnstiles)
        for request, incident_id in zip(to_judge, incident_ids, strict=True):
            self._judge(request, sends, incident_id)

        transitions.insert(new)
        transitions.update(self._stored.values())
        if came_back := [request.awaited.callback_id for request in to_judge if request.awaited]:
            Arrival.objects.filter(callback_id__any=came_back).update(is_awaited=False)
        for gate_id, tally in self._tallies.items():
            counts.record(gate_id=gate_id, tally=tally, now=self.now, turnstile=self._turnstiles[gate_id])

    def _answer_stands(self, arrival: Arrival) -> bool:
        """Note a repeat, and say whether it gets the stored answer."""
        if arrival.state == State.ALLOWED:
            turnstile = self._turnstiles[arrival.gate_id]
            assert arrival.sent_at and arrival.slot_at
            if not turnstile.still_stands(sent_at=arrival.sent_at, slot_at=arrival.slot_at):
                return False
            arrival.slot_at = turnstile.answer_lands_at  # If the first answer was lost, the email goes now.
        elif arrival.state == State.REFUSED:
            arrival.finished_at = arrival.finished_at or self.now
            return not (arrival.is_awaited and arrival.ask_again_at and arrival.ask_again_at <= self.now)
        elif arrival.state == State.RELEASING:
            # HubSpot never got our BLOCK, so the completion now on its way may be lost. Send it again.
            transitions.hold(arrival, Decision(State.QUEUED, Reason(arrival.reason)))
        return True

    def _judge(self, request: _Request, sends: Sends, incident_id: int | None) -> None:
        arrival, suppressed = request.arrival, request.suppressed
        turnstile = self._turnstiles[arrival.gate_id]
        contact = transitions.contact_of(
            arrival, suppressed=suppressed, sends=sends, incident_id=incident_id or 0
        )
        decision = turnstile.judge(contact)
        if contact.is_quarantined:
            arrival.incident_id = incident_id
        if turnstile.only_watches and decision != ALLOWED and suppressed != ERASED:
            arrival.watched_reason, decision = decision.reason, ALLOWED
        turnstile.record(decision, contact)
        self._apply(arrival, decision, promised=request.awaited.ask_again_at if request.awaited else None)
        arrival.detail = suppressed or ""
        if suppressed == ERASED:
            arrival.contact_id = arrival.email = ""
        sends.add(arrival)

    def _apply(self, arrival: Arrival, decision: Decision, *, promised: datetime | None) -> None:
        turnstile, tally = self._turnstiles[arrival.gate_id], self._tallies[arrival.gate_id]
        is_new = not arrival.pk
        tally.arrived += is_new
        arrival.state, arrival.reason, arrival.finished_at = decision.state, decision.reason, self.now
        arrival.is_awaited = decision.reason in ASK_AGAIN and not arrival.can_wait
        if decision.state is State.ALLOWED:
            transitions.grant(arrival, now=self.now, slot_at=turnstile.answer_lands_at)
            if not arrival.counted_at:
                arrival.counted_at = arrival.slot_at
                tally.sent += 1
        elif decision.state is State.REFUSED:
            if decision.reason in ASK_AGAIN and turnstile.queued and not turnstile.has_promises:
                # The first of a run of refused callers gets a turn behind the whole queue, so count it.
                turnstile.queued += Arrival.objects.in_line(arrival.gate_id).count()
            arrival.ask_again_at = turnstile.ask_again_at(decision, promised=promised)
            tally.refused += is_new
        else:
            arrival.deadline = self.now + turnstile.rules.max_hold
            transitions.hold(arrival, decision)
            tally.held += is_new


def _stored(callback_ids: list[str]) -> dict[str, Arrival]:
    """Repeats are rare, so the ORM is troubled only once a plain query has found some."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT id FROM throttling_arrival WHERE callback_id = ANY(%s)", [callback_ids])
        ids = [pk for (pk,) in cursor.fetchall()]
    return {arrival.callback_id: arrival for arrival in Arrival.objects.filter(pk__any=ids)} if ids else {}
