"""The steps of a job's life. Each changes a job in memory; `store.save` makes it so."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from core.reports import Level
from enrichment.models import Job, Problem, State, Vendor
from enrichment.rules import eligibility
from enrichment.rules.usage import UsageCounts

# A status that is gone sooner is not worth a write to HubSpot.
INTERIM_DELAY = timedelta(seconds=10)
FIRST_STEPS_KEPT, LAST_STEPS_KEPT = 10, 30


def note(job: Job, title: str, detail: str = "", *, now: datetime, level: Level = "info") -> None:
    """Add a line to the job's timeline."""
    detail = detail.replace(job.callback_secret.hex, "[secret]")
    job.history.append({"at": now.isoformat(), "title": title, "detail": detail, "level": level})
    del job.history[FIRST_STEPS_KEPT:-LAST_STEPS_KEPT]


def move(job: Job, state: State, *, now: datetime, due_at: datetime | None = None) -> None:
    """A call in flight keeps its lease, even if a callback overtakes it: it still counts as a call."""
    status = job.status
    job.state = state
    job.finished_at = None if job.is_live else now
    if job.lease_token is None:
        job.due_at = due_at
    if not job.contact_id:
        return
    if state == State.WRITING or not job.is_live:
        job.write_due_at = now
    elif job.status != status:
        job.write_due_at = now + INTERIM_DELAY


def charge(job: Job, vendor: Vendor, counts: UsageCounts, *, now: datetime) -> None:
    job.submitted_at, job.credits = now, vendor.credits_per_job
    counts.add(vendor.pk, "credits", job.credits, at=now)


def admit(job: Job, vendor: Vendor, properties: Mapping[str, str], *, now: datetime) -> None:
    """Queue the job, or skip it, now that the contact's properties are known."""
    job.inputs = eligibility.inputs_from(vendor, properties)
    job.email = job.inputs.get("email", "")
    if problem := eligibility.problem_with(vendor, job.inputs):
        skip(job, problem, now=now)
    else:
        move(job, State.QUEUED, now=now, due_at=job.created_at)


def skip(job: Job, problem: Problem, *, now: datetime) -> None:
    job.problem = problem
    note(job, problem.label, now=now, level="warning")
    move(job, State.SKIPPED, now=now)


def fail(job: Job, problem: Problem, detail: str = "", *, now: datetime) -> None:
    job.problem = problem
    note(job, problem.label, detail, now=now, level="danger")
    move(job, State.FAILED, now=now)
