from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.urls import reverse
from django.utils import timezone

from core.work.runner import at_work
from paging.models import Feed, Run
from portal.contacts import Person

ADVANCE_RUNS = "paging.advance_runs"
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
