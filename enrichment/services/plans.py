"""What each job puts on its contact, and what HubSpot's answer then means for the job."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Max, prefetch_related_objects

from core.connections import mappings, paths, time_units
from core.connections.mappings import Mapped
from enrichment.models import Job, Problem, State, Status, Vendor
from enrichment.models.jobs import UNSENT
from enrichment.rules import transitions
from enrichment.services import store
from portal import crm, properties
from portal.properties import Definition

logger = logging.getLogger(__name__)

PROPERTIES = [
    Definition("enrichment_status", "Enrichment status", "enumeration", dict(Status.choices)),
    Definition("enrichment_request_id", "Enrichment request id"),
    Definition("last_enriched_at", "Last enriched at", "datetime"),
]
# The contact went between our read and our write. The next read tells a merge from a deletion.
READ_AGAIN_AFTER = timedelta(seconds=1)

# Loading and saving whole rows would cost more than all the rest of a write.
_PLANNED = ["changes", "refusals"]
_SETTLED = [*_PLANNED, "state", "problem", "history", "finished_at", "due_at", "write_due_at"]


@dataclass
class Plan:
    job_id: int
    due_at: datetime | None  # If the job's differs later, it has moved on and needs another write.
    status: str
    record_id: str = ""  # Blank: the contact is gone.
    offered: set[str] = field(default_factory=set)  # Properties for which the vendor's value fits.
    values: dict[str, str] = field(default_factory=dict)


def mapped_values(job: Job, vendor: Vendor) -> Mapped:
    """The saved answer under the vendor's present mappings."""
    return mappings.map_record(vendor.mappings.all(), paths.pick(vendor.result, job.answer))


def tested_values(job: Job) -> Mapped:
    """Of a test, whose answer is never written and so settles no time unit for good."""
    prefetch_related_objects([job.vendor], "mappings")
    time_units.settle(job.vendor.mappings.all(), [paths.pick(job.vendor.result, job.answer)])
    return mapped_values(job, job.vendor)


@transaction.atomic
def make(
    records: Mapping[int, crm.Record | None],
    vendors: Mapping[int, Vendor],
    definitions: Mapping[str, Definition],
    *,
    now: datetime,
) -> list[Plan]:
    """Saves the old values first: after a write whose answer is lost, HubSpot would no longer have them."""
    due = Job.objects.filter(pk__any=list(records), write_due_at__lte=now)
    jobs = store.locked(due.only(*_PLANNED, "vendor", "contact_id", "state", "answer", "write_due_at"))
    of_contacts = Job.objects.filter(is_latest=True, contact_id__any=[job.contact_id for job in jobs])
    newest = set(of_contacts.values("contact_id").annotate(newest=Max("pk")).values_list("newest", flat=True))
    _settle_time_units(jobs, vendors, properties.dates_among(definitions))
    plans = []
    for job in jobs:
        plans.append(plan := Plan(job.pk, job.write_due_at, job.status))
        if not (record := records[job.pk]):
            continue
        plan.record_id, own = record.id, {}
        if job.state == State.WRITING:
            _add_result(plan, job, vendors[job.vendor_id], record, definitions)
            record.properties.update(plan.values)  # Another vendor's job must not find these blank.
            if plan.status == Status.COMPLETE:
                own["last_enriched_at"] = properties.format_moment(now)
        if job.pk in newest:
            own |= job.outputs | {"enrichment_status": plan.status}
        plan.values |= properties.coerce(own, definitions).values
    store.save([job for job in jobs if job.state == State.WRITING], only=_PLANNED)
    return plans


@transaction.atomic
def settle(plans: Sequence[Plan], results: Mapping[str, crm.Result], *, now: datetime) -> None:
    by_job = {plan.job_id: plan for plan in plans}
    planned = Job.objects.filter(pk__any=list(by_job))
    jobs = store.locked(planned.only(*_SETTLED, "contact_id", "lease_token", "callback_secret"))
    jobs = [job for job in jobs if job.write_due_at == by_job[job.pk].due_at]
    for job in jobs:
        plan = by_job[job.pk]
        result = results.get(plan.record_id, crm.Result(crm.Status.WRITTEN))
        if not plan.record_id:
            if job.state in (*UNSENT, State.WRITING):
                transitions.skip(job, Problem.CONTACT_DELETED, now=now)
            job.write_due_at = None
        elif result.status is crm.Status.MISSING:
            job.write_due_at = now + READ_AGAIN_AFTER
        elif result.status is not crm.Status.RETRY:
            _written(job, plan, result, now)
    store.save(jobs, only=_SETTLED)
    store.answer_waiting([job for job in jobs if not job.is_live and not job.write_due_at], now=now)


def _settle_time_units(jobs: Sequence[Job], vendors: Mapping[int, Vendor], dates: set[str]) -> None:
    for vendor in vendors.values():
        if unsettled := time_units.unsettled(vendor.mappings.all(), dates):
            answered = [job for job in jobs if (job.vendor_id, job.state) == (vendor.pk, State.WRITING)]
            results = [paths.pick(vendor.result, job.answer) for job in answered]
            time_units.remember(time_units.settle(unsettled, results, dates))


def _add_result(
    plan: Plan, job: Job, vendor: Vendor, record: crm.Record, definitions: Mapping[str, Definition]
) -> None:
    try:
        mapped = mapped_values(job, vendor)
    except Exception:  # A stranger's data, and one bad row must not stall the rows behind it.
        logger.exception("Could not map an answer.", extra={"job_id": job.pk})
        mapped = Mapped(
            problems={row.property: "The answer cannot be read." for row in vendor.mappings.all()}
        )
    fitted = properties.coerce(mapped.values, definitions, vendor.mappings.all())
    plan.offered = {name for name, value in fitted.values.items() if value}
    offered = {name: fitted.values[name] for name in plan.offered}
    plan.values = mappings.changes(vendor.mappings.all(), offered, current=record.properties)
    job.changes |= {name: [record.properties.get(name, ""), new] for name, new in plan.values.items()}
    job.refusals = mapped.problems | fitted.problems
    plan.status = Status.FAILED.value if job.refusals and not plan.offered else Status.COMPLETE.value


def _written(job: Job, plan: Plan, result: crm.Result, now: datetime) -> None:
    refused = {name: why for name, why in result.refused_values.items() if name in plan.values}
    if result.status is crm.Status.REJECTED:
        refused = dict.fromkeys(plan.values, result.reason) | refused
    if job.state == State.WRITING:
        job.refusals |= refused
        job.changes = {name: change for name, change in job.changes.items() if name not in refused}
        _finish(job, is_all_refused=bool(job.refusals) and plan.offered <= refused.keys(), plan=plan, now=now)
    elif refused:
        transitions.note(
            job, "HubSpot refused the status", next(iter(refused.values())), now=now, level="warning"
        )
    if job.status == plan.status:
        job.write_due_at = None


def _finish(job: Job, *, is_all_refused: bool, plan: Plan, now: datetime) -> None:
    reasons = "\n".join(f"{name}: {why}" for name, why in job.refusals.items())
    if is_all_refused:
        transitions.fail(job, Problem.VALUES_REFUSED, reasons, now=now)
        return
    job.problem = Problem.VALUES_REFUSED if reasons else ""
    title = "Written to HubSpot" if plan.offered & job.changes.keys() else "HubSpot needed no new values"
    transitions.note(job, title, reasons, now=now, level="warning" if reasons else "success")
    transitions.move(job, State.COMPLETE, now=now)
