"""Finds the work that no message announced."""

from datetime import datetime

from django.db.models import Exists, OuterRef

from core.alerts.kinds import clear_alert, raise_alert
from core.models import Alert
from core.work.wake import wake
from enrichment import selectors
from enrichment.models import Backfill, Job, State, Vendor
from enrichment.models.jobs import CALLABLE
from enrichment.services import settling
from enrichment.services.driver import PATIENCE


def find_work(*, now: datetime) -> None:
    """One query when there is nothing to do."""
    its_jobs = Job.objects.filter(vendor=OuterRef("pk"))
    vendors = Vendor.objects.defer("secret").annotate(
        has_overdue=Exists(settling.overdue(now).filter(vendor=OuterRef("pk"))),
        has_calls=Exists(its_jobs.filter(state__in=CALLABLE, due_at__lte=now + PATIENCE)),
        has_unread=Exists(its_jobs.filter(state=State.READING)),
        has_writes=Exists(Job.objects.filter(write_due_at__lte=now)),
        has_budget_alerts=Exists(Alert.objects.filter(kind__endswith=":budget", cleared_at=None)),
        has_lists=Exists(Backfill.objects.filter(due_at__lte=now)),
    )
    for vendor in vendors:
        if vendor.has_overdue:
            settling.rescue(vendor=vendor, now=now)
        if vendor.has_calls:
            wake("enrichment.drive", vendor_id=vendor.pk)
        if vendor.has_calls or vendor.has_budget_alerts:
            _watch_budget(vendor, has_calls=vendor.has_calls, now=now)
        if vendor.has_unread:
            wake("enrichment.read_contacts")
        if vendor.has_writes:
            wake("enrichment.write_results")
        if vendor.has_lists:
            wake("enrichment.read_lists")


def _watch_budget(vendor: Vendor, *, has_calls: bool, now: datetime) -> None:
    cause = f"vendor:{vendor.pk}:budget"
    if not selectors.is_spent(vendor, now=now):
        clear_alert(cause=cause)
    elif has_calls:
        raise_alert(
            cause=cause,
            title=f"The credit budget for {vendor} is spent",
            detail="Its jobs wait until the next day or month begins, or until the budget is raised.",
            link=vendor.get_absolute_url(),
        )
