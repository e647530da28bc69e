"""The audit log. django-auditlog records edits; this adds named actions, and the reason for either.

An entry's `additional_data` holds `action` and `reason`. One with no actor was automatic.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from auditlog.models import LogEntry
from django.contrib.contenttypes.models import ContentType
from django.db.models import Max, Model

_reason: ContextVar[str] = ContextVar("audit_reason", default="")


@contextmanager
def because(reason: str) -> Iterator[None]:
    """Every entry made in the block carries this reason."""
    token = _reason.set(reason)
    try:
        yield
    finally:
        _reason.reset(token)


def record(
    target: Model | type[Model],
    action: str,
    *,
    reason: str = "",
    changes: Mapping[str, tuple[Any, Any]] | None = None,
) -> None:
    """Log an action on one row, or on many of a model. `changes` gives each field's old and new value."""
    is_row = isinstance(target, Model)
    LogEntry.objects.create(
        content_type=ContentType.objects.get_for_model(target),
        object_pk=str(target.pk) if is_row else "",
        object_id=target.pk if is_row and isinstance(target.pk, int) else None,
        object_repr=str(target if is_row else target._meta.verbose_name_plural),
        action=LogEntry.Action.UPDATE,
        changes={name: [str(old), str(new)] for name, (old, new) in (changes or {}).items()},
        additional_data={"action": action, "reason": reason},
    )


def latest_change(row: Model, field: str) -> int:
    """The id of the last entry that changed that field, or 0. It tells a value from the same one set anew."""
    entries = LogEntry.objects.get_for_object(row).filter(changes__has_key=field)
    return entries.aggregate(latest=Max("pk", default=0))["latest"]


def add_reason(instance: LogEntry, **_: Any) -> None:
    data = instance.additional_data or {}
    if _reason.get() and not data.get("reason"):
        instance.additional_data = {**data, "reason": _reason.get()}
