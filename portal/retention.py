from datetime import datetime

from core.db import bulk
from core.models import Alert
from portal.models import Execution


def prune(*, before: datetime) -> int:
    """The shortest retention outlasts the three days for which HubSpot repeats a call."""
    executions = Execution.objects.filter(received_at__lt=before, due_at=None)
    return bulk.delete(executions) + bulk.delete(Alert.objects.filter(cleared_at__lt=before, due_at=None))
