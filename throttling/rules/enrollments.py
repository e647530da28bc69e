"""Telling a new enrollment from one that is moving on to its next gate, or asking again."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from throttling.rules.contacts import Step


@dataclass(slots=True)
class Visit:
    """What an arrival tells later ones of the same contact in the same workflow."""

    callback_id: str
    step: Step
    enrollment_id: str
    is_first: bool
    is_repeat: bool
    was_let_through: bool
    is_awaited: bool
    ask_again_at: datetime | None
    cleared_through: int


def same_enrollment(visits: Sequence[Visit], *, step: Step, enrollment_id: str) -> Visit | None:
    """The latest of `visits` (newest first) that belongs to this arrival's enrollment, if one does."""
    if enrollment_id:
        return next((visit for visit in visits if visit.enrollment_id == enrollment_id), None)
    # Custom code names no enrollment. It is the same one if it asks again as told, or moves on to a
    # gate that it has not passed yet.
    if not visits:
        return None
    latest = visits[0]
    if latest.step == step:
        return latest if latest.is_awaited else None
    for visit in visits:
        if visit.step == step:
            return None
        if visit.is_first:
            break
    return latest if latest.was_let_through else None
