"""Starting, steering and ending runs."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Count
from django.urls import reverse
from django.utils import timezone
from msgspec import structs

from core.alerts.kinds import Message
from core.connections.paths import validate_path
from core.connections.request_templates import TemplateError
from core.db.locks import Lock, lock
from core.work.wake import wake
from paging import alerts
from paging.models import Feed, Row, Run, Source
from paging.models.runs import JOINABLE_STATES
from paging.rules import variables as variable_rules
from paging.rules.digests import digest
from paging.rules.pages import Cursor
from paging.selectors import ADVANCE_RUNS
from paging.services import erased
from paging.services.reading import first_request
from portal import executions
from portal.properties import format_moment

logger = logging.getLogger(__name__)

# Each record multiplies the association calls. More than this is a workflow that means something else.
MAX_LINKS = 10
FEW_CHANGES = 10  # So few since the last run may well all be unwanted, and raise no alert.


class CannotStart(Exception):
    """The text is fit to show to an operator."""


@dataclass(frozen=True)
class Caller:
    """The HubSpot record whose workflow asks for a run."""

    object_type: str
    object_id: str


@dataclass(frozen=True)
class Started:
    run: Run
    is_new: bool  # Otherwise the trigger joined a run that was under way.


def find_source(key: str) -> Source:
    if source := Source.objects.filter(key=key.strip().lower()).first():
        return source
    known = ", ".join(Source.objects.values_list("key", flat=True)[:20])
    raise CannotStart(
        f"There is no source called {key}. " + (f"Choose from {known}." if known else "Add one.")
    )


def feed_for(*, source: Source, given: Mapping[str, str]) -> Feed:
    """The feed for these variables over the source's own; unsaved if it is new. Raises CannotStart."""
    try:
        values = variable_rules.resolve(names=source.variable_names, defaults=source.variables, given=given)
        if not source.is_file:
            first_request(source, values, since=None)
    except TemplateError as error:
        raise CannotStart(str(error)) from error
    if erased.are_named_by(values):
        raise CannotStart("A variable names a person who was erased.")
    fingerprint = digest(source.pk, values, source.object_type)
    feed = Feed.objects.filter(fingerprint=fingerprint).first() or Feed(
        variables=values, object_type=source.object_type, fingerprint=fingerprint
    )
    feed.source = source
    return feed


def check_keep(source: Source) -> None:
    """Raises CannotStart. Saving refuses such a condition, but 0.1.0 stored it."""
    try:
        if source.keep:
            validate_path(source.keep)
    except ValidationError as error:
        raise CannotStart(f"Mend the source's “keep only” condition. {error.messages[0]}") from error


def lock_starts(*sources: Source) -> None:
    lock(Lock.SOURCE, *(source.pk for source in sources))


@transaction.atomic
def start(
    *,
    source: Source,
    trigger: Run.Trigger,
    now: datetime,
    variables: Mapping[str, str] | None = None,
    caller: Caller | None = None,
) -> Started:
    """Start a run, or join the one under way. It stays locked until the commit. Raises CannotStart.

    A run that is stopping will import nothing more, so it is not joined: the new one waits for its end.
    """
    if source.is_file and trigger not in (Run.Trigger.FILE, Run.Trigger.REPLAY):
        raise CannotStart(f"{source} imports files. Upload one, or name one with `spillway pull --file`.")
    check_keep(source)
    lock_starts(source)
    feed = feed_for(source=source, given=variables or {})
    if feed.pk is None:
        feed.save()
    run = feed.runs.select_for_update().filter(state__in=JOINABLE_STATES).first()
    if run and trigger in (Run.Trigger.RESYNC, Run.Trigger.REPLAY, Run.Trigger.FILE):
        raise CannotStart(f"{run} is under way. Wait for it to end, or cancel it.")
    if caller and source.associate and caller.object_type != feed.object_type:
        _add_link(feed, caller, now)
    alerts.refused.clear(subject=source.key)
    wake(ADVANCE_RUNS)
    if run is None:
        is_incremental = trigger != Run.Trigger.RESYNC and feed.signature == source.signature
        run = feed.runs.create(
            trigger=trigger,
            started_at=now,
            due_at=now,
            signature=source.signature,
            since=_since(source, feed.watermark if is_incremental else None),
            cursor=Cursor(is_last=trigger == Run.Trigger.REPLAY),
        )
        return Started(run, is_new=True)
    if run.cursor == Cursor(is_last=True):  # A replay reads nothing, and this trigger wants the news.
        run.cursor = Cursor()
        run.save(update_fields=["cursor"])
    return Started(run, is_new=False)


def alert_refusal(*, source_key: str, refusal: CannotStart) -> None:
    """For a trigger with nobody watching."""
    title, link = f"An import from {source_key} could not start", reverse("admin:paging_source_changelist")
    alerts.refused.report(Message(title, str(refusal), link), subject=source_key)


def pause(*, run: Run) -> bool:
    """Calls in flight still land. Returns whether the run was running."""
    return bool(Run.objects.filter(pk=run.pk, state=Run.State.RUNNING).update(state=Run.State.PAUSED))


def resume(*, run: Run, now: datetime) -> bool:
    return _hand_to_worker(run, was=[Run.State.PAUSED], becomes=Run.State.RUNNING, now=now)


def cancel(*, run: Run, now: datetime) -> bool:
    """A worker counts the calls in flight, skips the unwritten rows, and ends the run."""
    return _hand_to_worker(
        run, was=[Run.State.RUNNING, Run.State.PAUSED], becomes=Run.State.STOPPING, now=now
    )


def abort(*, run: Run, error: str) -> None:
    """Have a locked run fail without writing more. The caller saves it."""
    run.state, run.error = Run.State.STOPPING, run.error or error


def wait_for_hubspot(*, run: Run, reason: str, seconds: float) -> None:
    """Put off a locked run's writing. The caller saves it."""
    run.write_at, run.write_problem = timezone.now() + timedelta(seconds=seconds), reason
    logger.warning("An import waits for HubSpot. %s", reason, extra={"run_id": run.pk})


def finish(*, run: Run, now: datetime) -> None:
    """End a locked run that has no pending row. The caller saves it."""
    if run.error:
        run.state = Run.State.FAILED
    else:
        run.state = Run.State.CANCELLED if run.state == Run.State.STOPPING else Run.State.COMPLETED
    if run.state == Run.State.COMPLETED and run.cursor.pages:
        # The start, not the newest timestamp seen: a row on page 1 may have been edited since.
        run.feed.watermark, run.feed.signature = run.started_at, run.signature
        run.feed.save(update_fields=["watermark", "signature"])
    _alert_about_end(run)
    run.finished_at = now
    run.due_at = None
    run.read_problem = run.write_problem = ""
    run.cursor = structs.replace(run.cursor, position="")  # It may be an address, or a URL that holds one.
    run.marks.all().delete()
    executions.finish(outputs={run.subject: outputs(run.state, run)}, now=now)


def how_to_mend(run: Run) -> str:
    """For rows that went without a value."""
    if run.feed.source.is_file:
        return "Mend the file, its mapping or the property in HubSpot, and import the file again."
    return "Change the mapping and run again, or change the property in HubSpot and choose Full resync."


def outputs(status: str, run: Run | None = None) -> dict[str, str]:
    """What the workflow action completes with."""
    watermark = run.feed.watermark if run else None
    return {
        "status": str(status),
        "recordsOutput": str(run.read if run else 0),
        "pagesOutput": str(run.cursor.pages if run else 0),
        "lastSearchDateTime": format_moment(watermark) if watermark else "",
    }


def _alert_about_end(run: Run) -> None:
    if run.state == Run.State.FAILED:
        alerts.failed.report(
            Message(f"The import of {run.feed} failed", run.error, run.url), subject=run.feed_id
        )
    elif run.state == Run.State.COMPLETED:
        if run.cursor.pages:
            alerts.failed.clear(subject=run.feed_id)
        # The watermark has passed these rows, so no later run will bring them up by itself.
        if run.rejected:
            title, detail = (
                f"The import of {run.feed} has rejected rows",
                f"{run.summary} Fix and replay them.",
            )
            alerts.rejected.report(Message(title, detail, run.url), subject=run.feed_id)
        elif not Row.objects.filter(run__feed=run.feed, state=Row.State.REJECTED).exists():
            alerts.rejected.clear(subject=run.feed_id)
        _alert_about_omissions(run)


def _alert_about_omissions(run: Run) -> None:
    has_read_all = bool(run.cursor.pages) and not (
        run.feed.source.is_incremental and run.since != run.feed.source.initial_since
    )
    if run.incomplete:
        title = f"The import of {run.feed} left values out"
        detail = f"Rows written without a value that did not fit: {run.incomplete:,}. {how_to_mend(run)}"
        alerts.incomplete.report(Message(title, detail, run.url), subject=run.feed_id)
    elif has_read_all:
        alerts.incomplete.clear(subject=run.feed_id)
    if run.read > run.skipped:
        alerts.kept_nothing.clear(subject=run.feed_id)
    elif run.kept_nothing and (has_read_all or run.read > FEW_CHANGES or not run.feed.imported.exists()):
        reasons = run.rows.values("reason").annotate(rows=Count("pk")).order_by("-rows")
        detail = f"{run.summary} The most common reason: {reasons[0]['reason']}"
        alerts.kept_nothing.report(
            Message(f"The import of {run.feed} kept nothing", detail, run.url), subject=run.feed_id
        )


def _since(source: Source, watermark: datetime | None) -> datetime | None:
    starts = [source.initial_since, watermark and watermark - source.lookback]
    return max(filter(None, starts), default=None)


def _add_link(feed: Feed, caller: Caller, now: datetime) -> None:
    if erased.is_erased_contact(caller.object_type, caller.object_id):
        return
    feed.links.update_or_create(
        object_type=caller.object_type, object_id=caller.object_id, defaults={"asked_at": now}
    )
    if feed.links.count() > MAX_LINKS:
        raise CannotStart(
            f"The rows of {feed} are already associated with {MAX_LINKS} records, which is the limit. Pass "
            "each record's own variables, or turn off “associate with the calling record” on the source."
        )


def _hand_to_worker(run: Run, *, was: list[Run.State], becomes: Run.State, now: datetime) -> bool:
    has_changed = Run.objects.filter(pk=run.pk, state__in=was).update(state=becomes, due_at=now)
    wake(ADVANCE_RUNS)
    return bool(has_changed)
