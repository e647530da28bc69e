from datetime import UTC, datetime

import pytest
import time_machine
from django.db import transaction
from django.utils import timezone

from sentinel.services.counting import Enrollment, count_enrollments

NINE = datetime(2027, 1, 4, 9, tzinfo=UTC)


@pytest.fixture
def clock():
    with time_machine.travel(NINE, tick=False) as traveller:
        yield traveller


@pytest.fixture
def arrive(db):
    """Counts one batch as a gate does, and returns the incident that holds each arrival."""

    def count(arrivals, workflow_id="7", *, gate="nurture", is_first=True):
        enrollments = [Enrollment(workflow_id, gate, is_first)] * arrivals
        with transaction.atomic():
            return count_enrollments(enrollments=enrollments, now=timezone.now())

    return count


@pytest.fixture
def sync(work):
    return lambda: work("sentinel.sync_workflows")


@pytest.fixture
def slack(sandbox, work):
    """Delivers the stored alerts, and returns everything that Slack has received."""

    def texts():
        work("core.deliver_alerts")
        return sandbox.slack.texts

    return texts
