"""What operators are told about imports. Each can be dismissed for good: its feed may never run again."""

from datetime import timedelta

from core.alerts.kinds import Event

QUIET = timedelta(days=1)

failed = Event("paging.failed", level="danger", quiet=QUIET)  # By feed.
rejected = Event("paging.rejected", quiet=QUIET)  # By feed.
incomplete = Event("paging.incomplete", quiet=QUIET)  # By feed.
kept_nothing = Event("paging.kept_nothing", quiet=QUIET)  # By feed.
refused = Event("paging.refused", quiet=QUIET)  # By the source's key, as it was asked for.
