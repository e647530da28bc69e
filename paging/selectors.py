from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery
from django.urls import reverse

from paging.models import Feed, Run


def feeds_with_last_run() -> QuerySet[Any]:
    """Each has `last_run`, an id. The most recently run come first."""
    last = Run.objects.filter(feed=OuterRef("pk")).order_by("-pk").values("pk")[:1]
    return Feed.objects.annotate(last_run=Subquery(last)).filter(last_run__isnull=False).order_by("-last_run")


def rows_url(**filters: Any) -> str:
    return reverse("admin:paging_row_changelist", query=filters)


def runs_url(**filters: Any) -> str:
    return reverse("admin:paging_run_changelist", query=filters)
