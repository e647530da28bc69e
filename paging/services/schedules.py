"""Starts sources on their schedules.

Beat's entry for a source only wakes a worker. `next_run_at` decides, so a lost message delays a run by a
minute and a second beat starts nothing twice.
"""

from datetime import datetime

from django.db import transaction
from django_celery_beat.models import CrontabSchedule, PeriodicTask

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
def start_scheduled(*, now: datetime) -> list[Run]:
    """Start what is due, and follow a change of the account's time zone."""
    scheduled = Source.objects.exclude(schedule="").select_related("periodic_task__crontab")
    # In the order in which an erasure locks them.
    sources = list(scheduled.order_by("pk").select_for_update(of=["self"], no_key=True))
    if not sources:
        return []
    zone, started = Account.load().zone, []
    for source in sources:
        if source.next_run_at and source.next_run_at <= now:
            source.next_run_at = next_time(source.schedule, after=now, zone=zone)
            source.save(update_fields=["next_run_at"])
            try:
                started.append(runs.start(source=source, trigger=Run.Trigger.SCHEDULE, now=now).run)
            except runs.CannotStart as refusal:
                runs.alert_refusal(source_key=source.key, refusal=refusal)
        if not source.periodic_task or source.periodic_task.crontab.timezone != zone:
            sync_schedule(source=source, now=now)
    return started
