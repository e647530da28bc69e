from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.urls import reverse
from django.utils import timezone

from core.work.runner import at_work
from paging.models import Feed, FileImport, FilePart, Run, Source
from paging.models.sources import READS_AN_API
from paging.rules.files.headings import folded
from portal.contacts import Person

ADVANCE_RUNS = "paging.advance_runs"
FILES_WAIT = timedelta(days=3)  # For a go-ahead. They hold personal data, but a weekend may come between.
MAX_RUNS_AT_ONCE = 4  # Leaves most of the bulk worker's threads to other features.


def due_runs() -> QuerySet[Run]:
    still_stopping = Run.objects.filter(
        state=Run.State.STOPPING, feed=OuterRef("feed"), pk__lt=OuterRef("pk")
    )
    return Run.objects.filter(~Exists(still_stopping), due_at__lte=timezone.now()).exclude(
        state=Run.State.PAUSED
    )


def working_runs() -> dict[int, int]:
    """The source of each run that a worker has now."""
    return dict(Run.objects.filter(pk__in=at_work(ADVANCE_RUNS)).values_list("pk", "feed__source"))


def runs_to_advance(**filters: int) -> list[int]:
    """The oldest due runs that there is room for."""
    oldest_first = due_runs().filter(**filters).order_by("pk")
    due = list(oldest_first.values_list("pk", "feed__source", "feed__source__max_concurrency"))
    working, chosen = working_runs() if due else {}, []
    for pk, source, most in due:
        if pk not in working and _fits(working, source, most):
            working[pk] = source
            chosen.append(pk)
    return chosen


def has_room(run: Run) -> bool:
    others = {pk: source for pk, source in working_runs().items() if pk != run.pk}
    return _fits(others, run.feed.source_id, run.feed.source.max_concurrency)


def _fits(working: dict[int, int], source: int, most: int) -> bool:
    """A run makes one call at a time to its source."""
    return len(working) < MAX_RUNS_AT_ONCE and list(working.values()).count(source) < most


def feeds_with_last_run() -> QuerySet[Any]:
    """Each has `last_run`, an id. The most recently run come first."""
    last = Run.objects.filter(feed=OuterRef("pk")).order_by("-pk").values("pk")[:1]
    return Feed.objects.annotate(last_run=Subquery(last)).filter(last_run__isnull=False).order_by("-last_run")


def rows_url(**filters: Any) -> str:
    return reverse("admin:paging_row_changelist", query=filters)


def runs_url(**filters: Any) -> str:
    return reverse("admin:paging_run_changelist", query=filters)


def of_person(person: Person) -> Q:
    """Matches a contact's rows, and what is remembered of them."""
    return Q(hubspot_id__in=person.contact_ids) | Q(email__in=person.emails)


def due_files(*, now: datetime) -> QuerySet[FileImport]:
    forgotten = Q(state__in=FileImport.UNDECIDED, uploaded_at__lt=now - FILES_WAIT)
    has_parts = Exists(FilePart.objects.filter(file=OuterRef("pk")))
    cut_short = Q(has_parts, state=FileImport.State.STARTED, run__due_at=None)
    return FileImport.objects.filter(Q(state__in=FileImport.BUSY) | forgotten | cut_short)


def source_fitting(file: FileImport) -> Source | None:
    """The one whose mappings are remembered for the file's headings."""
    return next(filter(file.fits, _file_sources(file)), None)


def source_resembling(file: FileImport) -> Source | None:
    """The one that was named for the file, or that has most of its headings."""

    def shared(source: Source) -> float:
        theirs, ours = folded(source.headings), folded(file.headings)
        return len(theirs & ours) / max(len(theirs), len(ours))

    nearest = max(filter(file.is_of_kind, _file_sources(file)), key=shared, default=None)
    return file.source or (nearest if nearest and shared(nearest) >= 0.5 else None)


def _file_sources(file: FileImport) -> list[Source]:
    """The file's own first, then the newest. Read afresh, since their mappings are cached."""
    sources = Source.objects.exclude(READS_AN_API).order_by("-pk")
    return sorted(sources, key=lambda source: source.pk != file.source_id)
