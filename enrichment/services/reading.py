"""Reads from HubSpot what a job needs to know about a contact that came as a bare id."""

from collections.abc import Mapping
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from enrichment.models import Job, Problem, State, Vendor
from enrichment.rules import transitions
from enrichment.services import identity, store, turns
from portal import contacts, crm


def read_contacts() -> bool:
    """Work for a slice of time. Returns whether jobs were left for the next."""
    return turns.take("read", _read_round)


def _read_round(turn: turns.Turn) -> bool:
    unread = Job.objects.filter(state=State.READING).values_list("pk", "contact_id")
    contact_ids = dict(unread.filter(is_background=False)[: turns.ROUND_SIZE] or unread[: turns.ROUND_SIZE])
    if contact_ids:
        vendors = Vendor.objects.defer("secret").in_bulk()
        wanted = {name for vendor in vendors.values() for name in vendor.inputs}
        records = turn.read(list(contact_ids.values()), wanted)
        identity.follow_merges(records, now=timezone.now())
        _admit({pk: records.get(each) for pk, each in contact_ids.items()}, vendors, now=timezone.now())
    return bool(contact_ids)


@transaction.atomic
def _admit(records: Mapping[int, crm.Record | None], vendors: Mapping[int, Vendor], *, now: datetime) -> None:
    jobs = store.locked(Job.objects.filter(pk__in=records, state=State.READING))
    for job in jobs:
        if record := records[job.pk]:
            transitions.admit(job, vendors[job.vendor_id], record.properties, now=now)
        else:
            transitions.skip(job, Problem.CONTACT_DELETED, now=now)
    erased = contacts.erased(job.email for job in jobs)
    identity.forget([job for job in jobs if job.email in erased], now=now)
    store.publish(jobs, now=now)
