"""Decides and stores a batch of arrivals in one transaction. This is the hot path."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from portal import contacts
from portal.calls import Answer, BadRequest, Call
from sentinel.counting import Enrollment, count_enrollments
from throttling import ledger, services, transitions
from throttling.histories import Sends, Visits
from throttling.models import Arrival, Gate, SendingPolicy
from throttling.rules.outcomes import ASK_AGAIN, Reason, State
from throttling.rules.turnstile import ALLOWED, Decision, Turnstile
from throttling.suppression.rules import ERASED
from throttling.suppression.selectors import Recipient, suppressed_reasons

_KNOWN = "SELECT * FROM throttling_arrival WHERE callback_id = ANY(%s)"


@transaction.atomic
def admit(calls: Sequence[Call]) -> list[Answer]:
    """Answer each call, in order. Raises BadRequest for an execution id that is someone else's."""
    gates = services.gates_named(keys={call.key for call in calls})
    policy = SendingPolicy.load()
    ledger.lock_sending()
    now = timezone.now()  # Only now: the lock may have been a while coming.
    batch = _Batch(gates, ledger.open_turnstiles(gates=gates.values(), policy=policy, now=now), now)
    arrivals = batch.decide(calls)
    return [transitions.answer(arrivals[call.callback_id], now=now) for call in calls]


class _Batch:
    def __init__(self, gates: Mapping[str, Gate], turnstiles: Mapping[int, Turnstile], now: datetime) -> None:
        self.gates = gates
        self.turnstiles = turnstiles
        self.now = now
        self.tallies: defaultdict[int, ledger.Tally] = defaultdict(ledger.Tally)

    def decide(self, calls: Sequence[Call]) -> dict[str, Arrival]:
        """Returns every call's arrival, by callback id."""
        stored = list(Arrival.objects.raw(_KNOWN, [[call.callback_id for call in calls]]))
        arrivals = {arrival.callback_id: arrival for arrival in stored}
        merged = contacts.current_ids([call.object_id for call in calls])
        new, seen, to_judge = [], set(), []
        for call in calls:
            contact_id = merged.get(call.object_id, call.object_id)
            if arrival := arrivals.get(call.callback_id):
                self._check_is_repeat(call, arrival, contact_id)
            else:
                arrival = arrivals[call.callback_id] = self._new_arrival(call, contact_id)
                new.append(arrival)
            if call.callback_id not in seen and not (arrival.pk and self._answer_stands(arrival)):
                to_judge.append((call, arrival))
            seen.add(call.callback_id)
        self._judge_all(to_judge, Visits(new))
        transitions.insert(new)
        transitions.update(stored)
        for gate_id, tally in self.tallies.items():
            ledger.record(gate_id=gate_id, tally=tally, now=self.now, turnstile=self.turnstiles[gate_id])
        return arrivals

    def _new_arrival(self, call: Call, contact_id: str) -> Arrival:
        return Arrival(
            **call.columns(now=self.now) | {"contact_id": contact_id},
            gate_id=self.gates[call.key].pk,
            action_id=call.action_id,
            enrollment_id=call.enrollment_id,
            can_wait=call.can_block,
            answered_at=self.now,
        )

    def _check_is_repeat(self, call: Call, arrival: Arrival, contact_id: str) -> None:
        """Custom code picks its own ids, and must not be handed the `true` that another contact got."""
        is_same = arrival.gate_id == self.gates[call.key].pk and arrival.contact_id in (contact_id, "")
        if not (is_same or call.can_block):
            raise BadRequest("execution_id was already used for another contact or gate.")

    def _answer_stands(self, arrival: Arrival) -> bool:
        """Note a repeat, and say whether it gets the stored answer."""
        arrival.answered_at = self.now
        if arrival.state == State.ALLOWED:
            turnstile = self.turnstiles.get(arrival.gate_id)
            assert arrival.sent_at and arrival.slot_at
            if turnstile and not turnstile.still_stands(sent_at=arrival.sent_at, slot_at=arrival.slot_at):
                return False
            # If the first answer was lost, the email goes out now.
            arrival.slot_at = max(arrival.slot_at, turnstile.answer_lands_at if turnstile else self.now)
        elif arrival.state == State.REFUSED:
            arrival.finished_at = arrival.finished_at or self.now
            return not (arrival.is_awaited and arrival.ask_again_at and arrival.ask_again_at <= self.now)
        elif arrival.state == State.RELEASING:
            # HubSpot never got our BLOCK, so the completion now on its way may be lost. Send it again.
            transitions.hold(arrival, Decision(State.QUEUED, Reason(arrival.reason)))
        return True

    def _judge_all(self, to_judge: Sequence[tuple[Call, Arrival]], visits: Visits) -> None:
        recipients = [
            Recipient(each.contact_id or call.object_id, call.email, call.properties)
            for call, each in to_judge
        ]
        suppressions = suppressed_reasons(recipients=recipients, now=self.now)
        enrollments = []
        for call, arrival in to_judge:
            if not arrival.pk:
                visits.place(arrival)
            enrollments.append(Enrollment(arrival.workflow_id, call.key, arrival.is_first and not arrival.pk))
        incident_ids = count_enrollments(enrollments=enrollments, now=self.now)
        sends = Sends([arrival for _, arrival in to_judge], self.turnstiles)
        for (call, arrival), suppressed, incident_id in zip(
            to_judge, suppressions, incident_ids, strict=True
        ):
            turnstile = self.turnstiles[arrival.gate_id]
            contact = transitions.contact_of(
                arrival, suppressed=suppressed, sends=sends, incident_id=incident_id or 0
            )
            decision = turnstile.judge(contact)
            if contact.is_quarantined:
                arrival.incident_id = incident_id
            if self.gates[call.key].watch_only and not turnstile.is_paused and decision != ALLOWED:
                arrival.watched_reason, decision = decision.reason, ALLOWED
            turnstile.record(decision, contact)
            awaited = visits.came_back.get(arrival.callback_id)
            self._apply(arrival, decision, promised=awaited.ask_again_at if awaited else None)
            arrival.detail = suppressed or ""
            if suppressed == ERASED:
                arrival.contact_id = arrival.email = ""
                arrival.is_awaited = False
            sends.add(arrival)
        if came_back := [visit.callback_id for visit in visits.came_back.values()]:
            Arrival.objects.filter(callback_id__in=came_back).update(is_awaited=False)

    def _apply(self, arrival: Arrival, decision: Decision, *, promised: datetime | None) -> None:
        turnstile, tally = self.turnstiles[arrival.gate_id], self.tallies[arrival.gate_id]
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
            if decision.reason in ASK_AGAIN:
                self._measure_queue(arrival.gate_id)
            arrival.ask_again_at = turnstile.ask_again_at(decision, promised=promised)
            tally.refused += is_new
        else:
            arrival.deadline = self.now + turnstile.rules.max_hold
            transitions.hold(arrival, decision)
            tally.held += is_new

    def _measure_queue(self, gate_id: int) -> None:
        """The first of a run of refused callers is given a turn behind the whole queue."""
        turnstile = self.turnstiles[gate_id]
        if turnstile.queued and not turnstile.has_promises:
            turnstile.queued += Arrival.objects.in_line(gate_id).count()
