"""Which workflows are counted at a gate, and which can only be polled."""

from collections.abc import Sequence

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce

from sentinel.models import Meter, WatchedWorkflow

HUBSPOT_ID = r"^[0-9]+$"
MOST_NAMED = 10


def calls_a_gate() -> Exists:
    """True of a workflow that has called a gate, unless an audit has since found it without one."""
    called = Meter.objects.filter(kind=Meter.Kind.ENROLLMENT, key=OuterRef("pk"))
    return Exists(called.filter(counted_at__gte=Coalesce(OuterRef("found_ungated_at"), "counted_at")))


def needs_polling() -> Q:
    """True of a workflow that may be enrolling contacts without any call reaching a gate."""
    gone = [WatchedWorkflow.Access.DELETED, WatchedWorkflow.Access.NOT_FOUND]
    may_run = Q(pk__regex=HUBSPOT_ID, enrolls_contacts=True) & ~Q(is_enabled=False) & ~Q(access__in=gone)
    return may_run & Q(~calls_a_gate())


def unprotected() -> QuerySet[WatchedWorkflow]:
    return WatchedWorkflow.objects.filter(is_enabled=True, sends_email=True, is_protected=False)


def name_some(names: Sequence[object]) -> str:
    """A list short enough for one message."""
    named = ", ".join(str(name)[:100] for name in names[:MOST_NAMED])
    return f"{named} and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else named
