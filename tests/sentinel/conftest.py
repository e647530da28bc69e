from datetime import UTC, datetime

import pytest
import time_machine
from django.db import transaction
from django.utils import timezone

from sentinel.services.counting import Enrollment, count_enrollments
from tests.harness.pages import OpenForm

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


@pytest.fixture
def operator(client_as):
    return client_as("Operator")


@pytest.fixture
def watched(sandbox, clock, configure, sync, work):
    """A workflow with these steps and a threshold of 10/5m, which has been read and polled once."""

    def add(*steps, on_breach="hold", watch_only=False, **settings):
        flow = sandbox.hubspot.workflows.add(*steps, **settings)
        configure(
            f'[[gate]]\nkey = "nurture"\nwatch_only = {str(watch_only).lower()}\n'
            f'[[workflow]]\nid = "{flow.id}"\nthreshold = "10/5m"\non_breach = "{on_breach}"'
        )
        sync()
        work("sentinel.poll_totals")
        return flow

    return add


@pytest.fixture
def enroll(sandbox):
    """Enrolls new contacts, and returns how many emails HubSpot has sent in all."""

    def run(flow, count):
        sandbox.hubspot.engine.enroll(flow, sandbox.hubspot.crm.add_contacts(count))
        sandbox.settle()
        return len(sandbox.hubspot.mail.sent)

    return run


@pytest.fixture
def minute(clock, work):
    def passes():
        clock.shift(60)
        work("sentinel.poll_totals", "sentinel.sync_workflows", "sentinel.turn_off")
        clock.shift(1)

    return passes


@pytest.fixture
def form(operator):
    """The page of an operation on a row, or its change form, held open."""
    return lambda row, page="change": OpenForm.at(operator, row.get_absolute_url().replace("change", page))
