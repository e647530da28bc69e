"""Writes results and statuses to HubSpot, in full batches where there is a backlog.

Only one worker writes at a time, and it writes what is true now. So an older status never lands last.
"""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from django.utils import timezone

from enrichment.models import Job, Vendor
from enrichment.models.jobs import OPEN, UNSENT
from enrichment.services import identity, plans, turns
from portal import crm, properties
from portal.client import Unavailable

LINGER = timedelta(seconds=2)  # How long a result waits for others to fill its batch.
LINGER_SHARE_WITHOUT_BACKLOG = 0.15
LOOK_AGAIN_SECONDS = 0.1


def write_results(*, linger: timedelta = LINGER) -> bool:
    """Work for a slice of time. Returns whether writes were left for the next."""
    return turns.take("write", lambda turn: _write_round(turn, linger))


def _write_round(turn: turns.Turn, linger: timedelta) -> bool:
    now = timezone.now()
    due = Job.objects.filter(write_due_at__lte=now).order_by("is_background", "write_due_at")
    rows = list(due.values_list("pk", "contact_id", "write_due_at")[: turns.ROUND_SIZE])
    ready = rows[: len(rows) - len(rows) % crm.BATCH_SIZE]
    if rows and not ready:
        has_backlog = Job.objects.filter(state__in=(*UNSENT, *OPEN)).exists()
        enough = linger if has_backlog else linger * LINGER_SHARE_WITHOUT_BACKLOG
        ready = rows if any(due_at and due_at <= now - enough for _, _, due_at in rows) else []
    if ready:
        _write(turn, {pk: contact_id for pk, contact_id, _ in ready})
    elif rows:
        time.sleep(LOOK_AGAIN_SECONDS)
    return bool(rows)


def _write(turn: turns.Turn, contact_ids: dict[int, str]) -> None:
    """Raises HubSpotError, leaving due what was not written."""
    definitions = properties.ensure(turn.hubspot, "contacts", plans.PROPERTIES)
    vendors = Vendor.objects.defer("secret").prefetch_related("mappings").in_bulk()
    wanted = {row.property for vendor in vendors.values() for row in vendor.mappings.all()}
    records = turn.read(list(set(contact_ids.values())), wanted & definitions.keys())
    identity.follow_merges(records, now=timezone.now())
    found = {pk: records.get(contact_id) for pk, contact_id in contact_ids.items()}
    planned = plans.make(found, vendors, definitions, now=timezone.now())
    results = _update(turn, planned)
    plans.settle(planned, results, now=timezone.now())
    for result in results.values():
        if result.status is crm.Status.RETRY:
            raise Unavailable(result.reason, wait=result.wait)


def _update(turn: turns.Turn, planned: Sequence[plans.Plan]) -> dict[str, crm.Result]:
    rows: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for plan in planned:
        if plan.values:
            rows[plan.record_id] |= plan.values
    return turn.in_batches(
        list(rows),
        lambda ids: crm.update(turn.hubspot, "contacts", {key: rows[key] for key in ids}, salvage=True),
    )
