from datetime import timedelta

from celery import shared_task
from django.utils import timezone

from core.work.progress import Progress
from core.work.queues import Queue
from core.work.runner import Slice, work
from portal.client import is_connected
from portal.email_events import reading
from suppression.services import mirror
from throttling import alerts
from throttling.selectors import frequency
from throttling.services import hubspot_sends, triage
from throttling.services.release import loop


@shared_task(name="throttling.release_holds")
def release_holds() -> None:
    loop.release_due()


@shared_task(name="throttling.run_triage")
def run_triage() -> None:
    triage.work_through()


@shared_task(name="throttling.watch_backlogs")
def watch_backlogs() -> None:
    alerts.watch_backlogs(now=timezone.now())


@work(
    "throttling.read_sends",
    label="Reading the emails that HubSpot sent",
    queue=Queue.BULK,
    sweep=timedelta(minutes=1),
    lease=reading.LEASE,
    when=is_connected,
    subjects=lambda: hubspot_sends.READERS,
)
def read_sends(time_slice: Slice) -> Progress:
    return time_slice.subject.read(time_slice)


@work(
    "throttling.mirror_capped",
    label="Updating the HubSpot list of contacts at the frequency cap",
    queue=Queue.BULK,
    sweep=timedelta(minutes=1),
    lease=mirror.LEASE,
    when=lambda: mirror.is_on(mirror.Kind.CAPPED),
)
def mirror_capped(time_slice: Slice) -> Progress:
    now = timezone.now()
    capped = frequency.capped_people(now=now)
    return mirror.update_capped(time_slice, contact_ids=capped.contact_ids, emails=capped.emails, now=now)
