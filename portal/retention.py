from datetime import datetime

from core.db import bulk
from portal.models import Execution


def prune(*, before: datetime) -> int:
    """The shortest retention outlasts the three days for which HubSpot repeats a call."""
    return bulk.delete(Execution.objects.filter(received_at__lt=before, due_at=None))
