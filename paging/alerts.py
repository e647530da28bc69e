"""What operators are told about imports. An event can be dismissed for good: its feed may never run again."""

from datetime import datetime, timedelta

from core.alerts.kinds import Event, Message, condition
from core.text import clock
from paging.models import Run

QUIET = timedelta(days=1)
ALLOWANCE_SPENT = "The source's allowance is used up."

failed = Event("paging.failed", level="danger", quiet=QUIET)  # By feed.
rejected = Event("paging.rejected", quiet=QUIET)  # By feed.
incomplete = Event("paging.incomplete", quiet=QUIET)  # By feed.
kept_nothing = Event("paging.kept_nothing", quiet=QUIET)  # By feed.
refused = Event("paging.refused", quiet=QUIET)  # By the source's key, as it was asked for.


@condition("paging.allowance_spent")
def allowance_spent(now: datetime) -> dict[int, Message]:
    waiting = Run.objects.filter(state=Run.State.RUNNING, read_problem__startswith=ALLOWANCE_SPENT)
    return {
        run.feed_id: Message(
            f"The import of {run.feed} waits for the source's allowance",
            f"{run.read_problem} Next try: {clock.in_full(run.read_at or now)}.",
            run.url,
        )
        for run in waiting.select_related("feed__source")
    }
