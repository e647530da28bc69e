from datetime import datetime

from core.db import bulk
from paging.models import FileImport, Row, Run


def prune(*, before: datetime) -> int:
    """Delete old runs and their rows. Watermarks, links and the versions behind "unchanged" all stay."""
    old = Run.objects.filter(finished_at__lt=before)
    # A file that is still waiting is discarded within days, whatever the retention.
    ended = FileImport.objects.filter(uploaded_at__lt=before, run=None).exclude(
        state__in=[*FileImport.BUSY, *FileImport.UNDECIDED]
    )
    return bulk.delete(Row.objects.filter(run__in=old)) + bulk.delete(old) + bulk.delete(ended)
