"""Creating, pausing and resuming gates."""

from collections.abc import Collection

from django.db import transaction
from django.utils import timezone

from core import audit
from core.alerts.kinds import clear_alert, raise_alert
from core.db import bulk
from core.work.wake import wake
from throttling.models import Arrival, Gate, SendingPolicy
from throttling.rules.outcomes import Reason, State
from throttling.services import counts

RELEASE_TASK = "throttling.release_holds"


def create_unknown_gates(*, keys: Collection[str]) -> None:
    """They start paused, so that a typo sends nothing and loses no held contact."""
    rows = [{"key": key, "paused": True} for key in sorted(keys)]
    created = [pk for (pk,) in bulk.insert(Gate, rows, ignore_conflicts=True, returning=["id"])]
    for gate in Gate.objects.filter(pk__in=created):
        audit.record(gate, "Created, paused", reason="A workflow named a gate that did not exist.")
        raise_alert(
            cause=_unknown_gate_cause(gate),
            title=f"A workflow named an unknown gate: {gate}",
            detail="The gate was created paused, and contacts who can wait are held. "
            "Check its caps, then resume it. If the name is a typo, also correct the workflow.",
            link=gate.get_absolute_url(),
        )


@transaction.atomic
def settings_saved(saved: Gate | SendingPolicy) -> None:
    """Those waiting out the frequency cap are judged again, since it may have been raised or lifted."""
    resting = Arrival.objects.held().filter(state=State.RESTING, reason=Reason.FREQUENCY_CAPPED)
    if isinstance(saved, Gate):
        resting = resting.filter(gate=saved)
        if not saved.paused:
            clear_alert(cause=_unknown_gate_cause(saved))
    if resting.exists():
        counts.lock_sending()
        resting.update(due_at=timezone.now())
    wake(RELEASE_TASK)


def _unknown_gate_cause(gate: Gate) -> str:
    return f"throttling.unknown_gate:{gate.pk}"


def pause(*, gate: Gate) -> None:
    gate.paused = True
    gate.save(update_fields=["paused"])


@transaction.atomic
def resume(*, gate: Gate) -> None:
    gate.paused = False
    gate.save(update_fields=["paused"])
    settings_saved(gate)


def hold_everything() -> None:
    _set_hold(is_held=True)


def resume_everything() -> None:
    """Gates that were paused one by one stay paused."""
    _set_hold(is_held=False)
    wake(RELEASE_TASK)


def _set_hold(*, is_held: bool) -> None:
    policy = SendingPolicy.load()
    policy.holds_everything = is_held
    policy.save(update_fields=["holds_everything"])
