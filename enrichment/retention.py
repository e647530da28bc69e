from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q

from core.db import bulk
from enrichment.models import Backfill, Job, State, Usage

# However short the retention, the monthly budget needs all of this month.
LONGEST_MONTH = timedelta(days=32)
BATCH_SIZE = 5000


def prune(*, before: datetime) -> int:
    """A contact's latest purchase keeps its row, with only ids and dates: that is how it is paid once."""
    old = Job.objects.filter(
        created_at__lt=before, finished_at__lt=before, write_due_at=None, lease_token=None
    )
    unpaid = Q(submitted_at=None, state__in=[State.SKIPPED, State.FAILED])
    pruned = bulk.delete(old.filter(Q(is_latest=False) | unpaid))
    detailed = old.exclude(history=[]).order_by().values_list("pk", flat=True)
    while job_ids := list(detailed[:BATCH_SIZE]):
        pruned += old.filter(pk__in=job_ids).update(
            email="", inputs={}, answer=None, changes={}, refusals={}, history=[], vendor_job_id=""
        )
    at_work = Exists(Job.objects.filter(backfill=OuterRef("pk"), finished_at=None))
    ended = Backfill.objects.filter(~at_work, created_at__lt=before).exclude(stage=Backfill.Stage.READING)
    pruned += bulk.delete(ended)
    return pruned + bulk.delete(Usage.objects.filter(period__lt=before - LONGEST_MONTH))
