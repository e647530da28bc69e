from datetime import timedelta

import pytest
from django.utils import timezone

from core.models import Lease, WorkWait
from paging.models import Run, Source
from paging.sections import SOURCES
from paging.selectors import ADVANCE_RUNS
from paging.services import pipeline, runs
from portal.models import Account
from rehearsal.stage import install_app
from sandbox import faults
from tests.harness.sandbox import run_task

EMAIL = {"path": "email", "property": "email"}
FIRST_NAME = {"path": "first_name", "property": "firstname", "overwrite": True}


@pytest.fixture
def add_source(sandbox):
    """Applies a `[[source]]` table for the sandbox's events API. Applied again, it edits that source."""
    sandbox.events.limits = sandbox.hubspot.limits = []
    Account.objects.update_or_create(pk=1, defaults={"api_limit": "10000/10s"})
    install_app(sandbox, "2-1001")

    def add(**table):
        defaults = {
            "key": "registrants",
            "base_url": sandbox.events.url,
            "secret_env": "EVENTS_API_KEY",
            "limits": [],
            "variables": {"event_id": "1042"},
            "request": {
                "path": "/events/{{event_id}}/registrants",
                "query": {"limit": 10, "since": "{{since}}"},
            },
            "records": "items",
            "paging": {"style": "token", "next": "next", "param": "cursor"},
            "mappings": [EMAIL, FIRST_NAME],
        }
        SOURCES.apply(defaults | table)
        return Source.objects.get(key=(defaults | table)["key"])

    return add


@pytest.fixture
def source(add_source):
    return add_source()


@pytest.fixture(autouse=True)
def no_lingering(monkeypatch):
    monkeypatch.setattr(pipeline, "LINGER", timedelta(0))


def start(source, trigger=Run.Trigger.CONSOLE, caller=None, **variables):
    source = Source.objects.get(pk=source.pk)
    return runs.start(
        source=source, trigger=trigger, caller=caller, variables=variables, now=timezone.now()
    ).run


def work_on(run, *, may_crash=False):
    """One slice for each due run, with this one's waits and every lease taken to be over."""
    Run.objects.filter(pk=run.pk, finished_at=None).update(due_at=timezone.now(), read_at=None, write_at=None)
    Lease.objects.filter(name__startswith=ADVANCE_RUNS).delete()
    WorkWait.objects.filter(work=ADVANCE_RUNS).update(next_try_at=timezone.now())
    run_task(ADVANCE_RUNS, may_crash=may_crash)
    run.refresh_from_db()
    return run


def finish(run, **options):
    for _ in range(50):
        if work_on(run, **options).finished_at:
            return run
    raise AssertionError(f"The run is still {run.state}. {run.problem}")


def pull(source, *args, **kwargs):
    return finish(start(source, *args, **kwargs))


def refusing_rows(sandbox):
    """While this lasts, HubSpot rejects every row."""
    refusal = {
        "status": "error",
        "category": "VALIDATION_ERROR",
        "message": "A rule of the account forbids it",
    }
    return sandbox.hubspot.outage(faults.answer(400, refusal), path="/batch/up")


def counts(run):
    return {outcome: count for outcome, count in run.counts.items() if count}


def address(number):
    return f"registrant{number}@harbour-events.com"


def emails(sandbox):
    return {record.properties.get("email") for record in sandbox.hubspot.crm.contacts.records.values()}


def addresses(count):
    return set(map(address, range(count)))
