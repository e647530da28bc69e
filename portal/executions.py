"""Stores enrich and import calls, answers their repeats, and completes those that were told to wait."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import DurationField, ExpressionWrapper, Value
from django.db.models.functions import Random
from django.utils import timezone
from msgspec.structs import replace

from core.db import bulk
from core.db.locks import Lock, lock
from core.work import leases
from core.work.wake import wake
from portal import completions
from portal.calls import Answer, Block, Call
from portal.client import HubSpot, Lane, is_connected
from portal.models import Execution

logger = logging.getLogger(__name__)

State = Execution.State
LEASE = completions.LONGEST_SEND + timedelta(seconds=10)
SLICE_SECONDS = 15
RETRY_SCATTER = timedelta(seconds=15)


@dataclass(frozen=True, slots=True)
class Decision:
    """With `wait`, an action blocks until `finish` names its `subject`, or gets `outputs` after that long."""

    outputs: Mapping[str, str]
    subject: str = ""
    wait: timedelta | None = None


@transaction.atomic
def record(
    *,
    kind: str,
    under: Lock,
    calls: Sequence[Call],
    decide: Callable[[Sequence[Call]], Sequence[Decision]],
    now: datetime,
) -> list[Answer]:
    """Answer each call. `decide` sees only those not seen before, and runs in this transaction.

    It must lock the row that a waiting call is attached to, so that the row cannot finish unnoticed.
    """
    lock(under)
    calls = [_scoped(call, kind) for call in calls]
    by_id = {call.callback_id: call for call in calls}
    known = set(Execution.objects.filter(callback_id__in=by_id).values_list("callback_id", flat=True))
    new = [call for call in by_id.values() if call.callback_id not in known]
    decisions = decide(new) if new else []
    # Only now: whoever calls `finish` also locks the subject first, and its executions second.
    answers = _answer_again(known, now=now) if known else {}
    rows = []
    for call, decision in zip(new, decisions, strict=True):
        deadline = now + decision.wait if decision.wait and call.can_block else None
        answers[call.callback_id] = Block(deadline) if deadline else decision.outputs
        rows.append(
            call.columns(now=now)
            | {
                "kind": kind,
                "subject": decision.subject,
                "state": State.WAITING if deadline else State.ANSWERED,
                "outputs": decision.outputs,
                "answered_at": now,
                "due_at": deadline,
            }
        )
    bulk.insert(Execution, rows)
    return [answers[call.callback_id] for call in calls]


@transaction.atomic(savepoint=False)
def finish(*, outputs: Mapping[str, Mapping[str, str]], now: datetime) -> int:
    """Complete the actions that wait for these subjects, given as subject: outputs. Returns how many."""
    waiting = (
        Execution.objects.filter(state=State.WAITING, subject__in=outputs).select_for_update().order_by("pk")
    )
    grace = completions.block_grace()
    rows = [
        {
            "id": pk,
            "state": State.READY,
            "outputs": outputs[subject],
            "due_at": max(now, answered_at + grace),
            "lease_token": None,
        }
        for pk, subject, answered_at in waiting.values_list("pk", "subject", "answered_at")
    ]
    if rows:
        bulk.update(Execution, rows)
        wake("portal.complete_due")
    return len(rows)


def complete_due() -> int:
    """Send what is due, and stay for what will be due in a moment. Returns how many were sent."""
    soon = Execution.objects.filter(due_at__isnull=False).order_by("due_at").values_list("due_at", flat=True)

    def seconds_to_next() -> float | None:
        due_at = soon.filter(due_at__lte=timezone.now() + completions.BLOCK_GRACE).first()
        return max((due_at - timezone.now()).total_seconds(), 0) if due_at else None

    count, stop_at = 0, time.monotonic() + SLICE_SECONDS
    if not is_connected() or seconds_to_next() is None:
        return count
    with leases.holding("completions", lasts=LEASE, slots=2) as lease:
        hubspot = HubSpot(Lane.COMPLETIONS, patience=3)
        while lease and time.monotonic() < stop_at and (pause := seconds_to_next()) is not None:
            time.sleep(pause)
            due = leases.claim(
                Execution.objects.all(), now=timezone.now(), lasts=LEASE, limit=completions.BATCH_SIZE
            )
            sent = completions.send(hubspot, {row.callback_id: row.outputs for row in due}) if due else None
            if sent:
                _settle(due, sent, now=timezone.now())
            if not sent or sent.wait:
                break
            count += len(due)
    return count


def _scoped(call: Call, kind: str) -> Call:
    """Custom code has one execution id, however many vendors and sources it calls."""
    return call if call.can_block else replace(call, callback_id=f"{call.callback_id}/{kind}/{call.key}")


def _answer_again(callback_ids: set[str], *, now: datetime) -> dict[str, Answer]:
    repeated = Execution.objects.filter(callback_id__in=callback_ids)
    answers: dict[str, Answer] = {
        row.callback_id: Block(row.due_at) if row.state == State.WAITING and row.due_at else row.outputs
        for row in repeated.select_for_update().order_by("pk")
    }
    repeated.filter(state=State.WAITING).update(answered_at=now)
    return answers


def _settle(due: list[Execution], sent: completions.Sent, *, now: datetime) -> None:
    ours = leases.still_held(Execution, due)
    ours.filter(callback_id__in=sent.accepted).update(state=State.COMPLETED, due_at=None, lease_token=None)
    ours.filter(callback_id__in=sent.refused).update(state=State.REFUSED, due_at=None, lease_token=None)
    # Scattered, so that an id which makes every call fail does not keep the same company.
    scatter = ExpressionWrapper(Random() * Value(RETRY_SCATTER), DurationField())
    ours.update(due_at=now + timedelta(seconds=sent.wait) + scatter, lease_token=None)
    for callback_id in sent.refused:
        logger.warning("A completion was refused. %s", sent.reason, extra={"execution_id": callback_id})
