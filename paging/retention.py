from datetime import datetime

from core.db import bulk
from paging.models import Row, Run


def prune(*, before: datetime) -> int:
    """Delete old runs and their rows. Watermarks, links and the versions behind "unchanged" all stay."""
    old = Run.objects.filter(finished_at__lt=before)
    return bulk.delete(Row.objects.filter(run__in=old)) + bulk.delete(old)
