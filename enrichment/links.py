from typing import Any

from django.urls import reverse

from enrichment.models import Vendor


def jobs(*, vendor: Vendor | None = None, problem: str = "", **filters: Any) -> str:
    """The list of jobs, narrowed by the admin's own filters."""
    query = {"vendor__id__exact": vendor.pk if vendor else "", "problem__exact": problem, **filters}
    return reverse(
        "admin:enrichment_job_changelist", query={name: value for name, value in query.items() if value}
    )
