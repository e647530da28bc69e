from datetime import UTC, datetime

import pytest
import time_machine
from django.utils import timezone

from console.verify import services
from console.verify.models import SelfTest
from core.models import Heartbeat
from core.work.queues import Queue
from portal.models import Account


@pytest.fixture
def clock():
    with time_machine.travel(datetime(2027, 1, 4, 9, tzinfo=UTC), tick=False) as traveller:
        yield traveller


@pytest.fixture
def hubspot(sandbox, clock):
    """An account with the downloaded project installed, whose token has just those scopes."""
    Account.load()
    Account.objects.update(api_limit="1000/1s")  # The limiter goes by the real clock.
    show_life()
    return sandbox.hubspot


@pytest.fixture
def step(sandbox, clock):
    """One turn of the worker, after which time passes: more of it while nothing happens."""
    progress, idle = None, 0

    def run():
        nonlocal progress, idle
        test = SelfTest.objects.latest("pk")
        services.advance(test_id=test.pk, renew=lambda: None)
        sandbox.settle()
        before, progress = progress, (test.lines.filter(verdict="").count(), test.calls.count())
        idle = idle + 1 if progress == before else 0
        clock.shift(3 if idle < 2 else 60)
        sandbox.settle()
        show_life()
        test.refresh_from_db()
        return test

    return run


@pytest.fixture
def verify(hubspot, step):
    """Starts a test unless one is unfinished, and runs it to its end, or `until` that is true of it."""

    def run(*, until=lambda test: test.state == "done", meanwhile=lambda: None):
        if not SelfTest.objects.exclude(state="done").exists():
            services.start(now=timezone.now())
        for _ in range(150):
            meanwhile()
            if until(test := step()):
                return test
        raise AssertionError(f"Still waiting: {list(test.lines.filter(verdict='').values('key', 'detail'))}")

    return run


def show_life():
    for queue in Queue:
        Heartbeat.touch(queue)


def keys(test, verdict):
    return set(test.lines.filter(verdict=verdict).values_list("key", flat=True))


def ended(key):
    return lambda test: test.lines.get(key=key).verdict


def manual_step(test):
    return test.lines.exclude(manual_url="").first()


def contents(hubspot):
    """What exists in the account."""
    lists = [each.name for each in hubspot.lists.by_id.values() if not each.deleted_at]
    flows = [each.flow["name"] for each in hubspot.workflows.by_id.values()]
    return [*lists, *flows, *(each.properties.get("email") for each in hubspot.crm.contacts.records.values())]
