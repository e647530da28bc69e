"""Starts sources on their schedules.

Beat's entry for a source only wakes a worker. `next_run_at` decides, so a lost message delays a run by a
minute and a second beat starts nothing twice.
"""

from datetime import datetime

from django.db import transaction
from django.utils import timezone
from django_celery_beat.models import CrontabSchedule, PeriodicTask

from core.db.locks import Lock, lock
from paging.models import Run, Source
from paging.rules.schedules import cron_fields, next_time
from paging.services import runs
from portal.models import Account

TASK = "paging.start_scheduled"


@transaction.atomic
def sync_schedule(*, source: Source, now: datetime) -> None:
    """Make beat's entry and the next run's time agree with the source's schedule."""
    if not source.schedule:
        remove_schedule(source=source)
        return
    zone = Account.load().zone
    when = {**cron_fields(source.schedule), "timezone": zone}
    crontab = CrontabSchedule.objects.filter(**when).first() or CrontabSchedule.objects.create(**when)
    if source.periodic_task and source.periodic_task.crontab == crontab:
        return
    source.periodic_task, _ = PeriodicTask.objects.update_or_create(
        name=f"{TASK}.{source.pk}", defaults={"task": TASK, "crontab": crontab}
    )
    source.next_run_at = next_time(source.schedule, after=now, zone=zone)
    source.save(update_fields=["periodic_task", "next_run_at"])


def remove_schedule(*, source: Source) -> None:
    if task := source.periodic_task:
        source.periodic_task = source.next_run_at = None
        source.save(update_fields=["periodic_task", "next_run_at"])
        task.delete()


@transaction.atomic
def delete_source(*, source: Source) -> None:
    """With its runs and rows, and beat's entry."""
    runs.lock_starts(source)
    remove_schedule(source=source)
    source.delete()


def due_sources() -> list[int]:
    """Those to start, and those whose entry is missing or not in the account's time zone."""
    scheduled = Source.objects.exclude(schedule="").order_by("pk")
    sources = list(scheduled.values_list("pk", "next_run_at", "periodic_task__crontab__timezone"))
    now, zone = timezone.now(), Account.load().zone if sources else None
    return [
        pk
        for pk, next_run_at, its_zone in sources
        if its_zone != zone or (next_run_at and next_run_at <= now)
    ]


@transaction.atomic
def start_scheduled(*, source_id: int, now: datetime) -> None:
    lock(Lock.SOURCE, source_id)
    source = Source.objects.filter(pk=source_id).exclude(schedule="").select_for_update(no_key=True).first()
    if not source:
        return
    if source.next_run_at and source.next_run_at <= now:
        source.next_run_at = next_time(source.schedule, after=now, zone=Account.load().zone)
        source.save(update_fields=["next_run_at"])
        try:
            runs.start(source=source, trigger=Run.Trigger.SCHEDULE, now=now)
        except runs.CannotStart as refusal:
            runs.alert_refusal(source_key=source.key, refusal=refusal)
    sync_schedule(source=source, now=now)
