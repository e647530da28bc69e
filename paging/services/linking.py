"""Associates a feed's records with the HubSpot records whose workflows asked for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from django.db.models import Exists, OuterRef, QuerySet

from core import audit
from core.work.batches import batches
from core.work.threads import call_each
from paging.models import Imported, Link, Run
from paging.rules.rows import WITHDRAWN_RANKS
from paging.services import runs
from paging.services.slices import MAX_BATCHES_IN_FLIGHT, RunSlice
from portal import crm
from portal.client import HubSpot, HubSpotError, Unavailable


@dataclass(frozen=True)
class Linked:
    count: int = 0
    refusal: str = ""
    outage: str = ""
    wait: float = 0


def next_link(run: Run) -> Link | None:
    """One that some of the feed's records still lack."""
    unlinked = _kept(run).filter(pk__gt=OuterRef("linked_up_to"))
    return Link.objects.filter(Exists(unlinked), feed=run.feed_id).order_by("pk").first()


def link_some(current: RunSlice, link: Link) -> None:
    """One wave of batches. Repeating it after a crash is harmless."""
    feed = current.run.feed
    # The first call is a probe: HubSpot may allow no association between the two kinds.
    size = crm.BATCH_SIZE * MAX_BATCHES_IN_FLIGHT if link.linked_up_to else 1
    unlinked = _kept(current.run).filter(pk__gt=link.linked_up_to).order_by("pk")
    wave = list(unlinked.values_list("pk", "hubspot_id")[:size])
    parts = batches(wave, crm.BATCH_SIZE)
    associate = partial(_associate, current.hubspot, feed.object_type, link)
    ids = [[hubspot_id for _, hubspot_id in batch] for batch in parts]
    results = call_each(associate, ids, renew=current.time.renew)
    with current.locked() as run:
        run.write_problem = ""
        for batch, linked in zip(parts, results, strict=True):
            if linked.outage:
                runs.wait_for_hubspot(run=run, reason=linked.outage, seconds=linked.wait)
                break
            if linked.refusal:
                _drop(run, link, linked.refusal)
                return
            run.associated += linked.count
            link.linked_up_to = batch[-1][0]
        link.save(update_fields=["linked_up_to"])


def _kept(run: Run) -> QuerySet[Imported]:
    return Imported.objects.filter(feed=run.feed_id).exclude(rank__in=WITHDRAWN_RANKS)


def _drop(run: Run, link: Link, refusal: str) -> None:
    """The record is gone or cannot be linked. If its workflow calls again, linking starts afresh."""
    problem = f"The rows could not be associated with {link}. {refusal}"
    link.refresh_from_db(fields=["asked_at"])
    if link.asked_at >= run.started_at:
        runs.abort(run=run, error=problem)
    else:
        audit.record(run, "Stopped associating", reason=problem)
    link.delete()


def _associate(hubspot: HubSpot, object_type: str, link: Link, ids: Sequence[str]) -> Linked:
    associate = partial(crm.associate, hubspot, object_type, to_type=link.object_type, to_id=link.object_id)
    results = associate(ids)
    if refused := [key for key, result in results.items() if result.status is crm.Status.REJECTED]:
        # Since they were imported, some may have been deleted, and some merged into others.
        try:
            survivors = {record.id for record in crm.read(hubspot, object_type, refused, []).values()}
        except Unavailable as outage:
            return Linked(outage=str(outage), wait=outage.wait)
        except HubSpotError as rejection:
            return Linked(refusal=str(rejection))
        results = {key: result for key, result in results.items() if key not in refused} | associate(
            survivors
        )
    for result in results.values():
        if result.status is crm.Status.RETRY:
            return Linked(outage=result.reason, wait=result.wait)
    count = sum(result.status is crm.Status.WRITTEN for result in results.values())
    refusals = (result.reason for result in results.values() if result.status is not crm.Status.WRITTEN)
    return Linked(count, refusal=next(refusals, ""))
