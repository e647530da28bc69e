"""Records how calls to a vendor ended, also those whose worker never came back."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q, QuerySet

from core.alerts.kinds import raise_alert
from core.connections.client import Answer
from enrichment import links
from enrichment.models import Job, Problem, State, Vendor
from enrichment.rules.answers import Call, Rules
from enrichment.rules.usage import Tally
from enrichment.services import health, store

logger = logging.getLogger(__name__)

RESCUE_BATCH = 1000
# Vendors forget idempotency keys, commonly after a day. Resending then would pay again.
KEY_LIFETIME = timedelta(hours=23)


@transaction.atomic
def settle(*, vendor: Vendor, answers: Sequence[tuple[Call, Answer]], now: datetime) -> None:
    health.note_answers(
        vendor=vendor,
        answers=[answer for call, answer in answers if not (call.job.is_test and answer.reason)],
        were_probes=any(call.is_probe for call, _ in answers),
        now=now,
    )
    called = Job.objects.filter(pk__any=[call.job.pk for call, _ in answers])
    jobs = {job.pk: job for job in store.locked(called)}
    rules = Rules(vendor, Tally(), now)
    for call, answer in answers:
        rules.answered(jobs[call.job.pk], call, answer)
        if answer.reason:
            logger.info("A call to %s ended in %s.", vendor, answer.outcome, extra={"job_id": call.job.pk})
    _commit(list(jobs.values()), rules)


def overdue(now: datetime) -> QuerySet[Job]:
    """Jobs whose lease ran out, whose callback never came, or that are too old to be sent again."""
    return Job.objects.filter(
        Q(lease_token__isnull=False, due_at__lte=now)
        | Q(state=State.LISTENING, due_at__lte=now)
        | Q(state=State.RESENDING, submitted_at__lte=now - KEY_LIFETIME)
    )


@transaction.atomic
def rescue(*, vendor: Vendor, now: datetime) -> None:
    jobs = list(overdue(now).filter(vendor=vendor).select_for_update(skip_locked=True)[:RESCUE_BATCH])
    rules = Rules(vendor, Tally(), now)
    for job in jobs:
        logger.warning("A job is overdue in the state %s.", job.state, extra={"job_id": job.pk})
        if job.lease_token:
            rules.lease_ran_out(job)
        else:
            rules.deadline_passed(job)
    _commit(jobs, rules)


def _commit(jobs: Sequence[Job], rules: Rules) -> None:
    vendor = rules.vendor
    store.publish(jobs, now=rules.now)
    if any(
        (job.state, job.problem) == (State.FAILED, Problem.OUTCOME_UNKNOWN) and job.is_latest for job in jobs
    ):
        raise_alert(
            cause=f"vendor:{vendor.pk}:unknown",
            title=f"Calls to {vendor} went unanswered, and may have been charged",
            detail="They are not sent again, so that nothing is paid twice. Check the vendor's own log, then "
            "buy fresh data for the contacts that need it.",
            link=links.jobs(vendor=vendor, problem=Problem.OUTCOME_UNKNOWN),
        )
    store.count(rules.tally)
