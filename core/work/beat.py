"""Beat's schedule: a sweep for each kind of work, which finds what no message announced."""

from typing import Any

from django_celery_beat.models import PeriodicTask
from django_celery_beat.schedulers import DatabaseScheduler

from core.work.queues import Queue
from core.work.runner import DECLARED

HEARTBEAT_TASK = "core.heartbeat"
HEARTBEAT_SECONDS = 20


class Scheduler(DatabaseScheduler):
    def setup_schedule(self) -> None:
        PeriodicTask.objects.exclude(task__in=list(self.app.tasks)).delete()  # Left by an earlier release.
        self.update_from_dict(entries())


def entries() -> dict[str, dict[str, Any]]:
    sweeps = {name: _entry(name, work.sweep.total_seconds(), work.queue) for name, work in DECLARED.items()}
    return sweeps | {
        f"{HEARTBEAT_TASK}.{queue}": _entry(HEARTBEAT_TASK, HEARTBEAT_SECONDS, queue, name=queue.value)
        for queue in Queue
    }


def _entry(task: str, seconds: float, queue: Queue, /, **arguments: str) -> dict[str, Any]:
    # A message that no worker took in time expires: the next one finds the same work.
    options = {"queue": queue.value, "expire_seconds": 2 * seconds}
    return {"task": task, "schedule": seconds, "kwargs": arguments, "options": options}
