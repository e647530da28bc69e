"""Which queue each task runs on, and how often beat sweeps for work that no message announced."""

# Two queues with a worker each, so that no backlog delays the sentinel, alerts or completions.
TASK_ROUTES = {
    pattern: {"queue": "urgent"}
    for pattern in (
        "core.*",
        "portal.*",
        "sentinel.*",
        "throttling.release_holds",
        "throttling.run_triage",
        "console.dispatch_events",
    )
}

SWEEP_SECONDS = {
    "portal.complete_due": 5,
    "sentinel.poll_totals": 5,
    "sentinel.turn_off": 5,
    "sentinel.clear_bursts": 60,
    "sentinel.sync_workflows": 60,
    "throttling.release_holds": 2,
    "throttling.run_triage": 10,
    "suppression.sync": 60,
    "suppression.mirror_lists": 60,
    "suppression.import_files": 10,
}

# A sweep that no worker took in time expires: the next one finds the same work.
BEAT_SCHEDULE = {
    **{
        task: {"task": task, "schedule": seconds, "options": {"expire_seconds": 2 * seconds}}
        for task, seconds in SWEEP_SECONDS.items()
    },
}
