"""A run outlives its worker, its page token and HubSpot's outages, and obeys the operator."""

import math
from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch
from uuid import uuid4

import pytest
from django.utils import timezone

from core.models import Lease, WorkWait
from core.work import leases
from paging import selectors, tasks
from paging.models import Run
from paging.selectors import ADVANCE_RUNS
from paging.services import pipeline, runs, staging
from sandbox import faults
from tests.paging.conftest import EMAIL, addresses, counts, emails, finish, pull, start, work_on
from tests.paging.factories import RunFactory, SourceFactory


class Killed(BaseException):
    pass


def after_storing_page(monkeypatch, number, act):
    """Once, inside the transaction that stores the page."""
    store, acts = staging.store_page, [act]

    def store_then_act(*, run, page, now):
        store(run=run, page=page, now=now)
        if page.cursor.pages == number and acts:
            acts.pop()()

    monkeypatch.setattr(staging, "store_page", store_then_act)


def die():
    raise Killed


def stalled(sandbox, source, *, after_pages):
    """A run that has read that many pages and written nothing."""
    sandbox.events.fail(faults.server_error(), skip=after_pages, times=math.inf)
    with sandbox.hubspot.outage():
        run = work_on(start(source))
    sandbox.events.recover()
    return run


def test_a_killed_worker_is_followed_at_the_first_page_it_did_not_commit(sandbox, source, work, monkeypatch):
    sandbox.events.quirks.newest_first = True
    sandbox.events.fill(80)
    after_storing_page(monkeypatch, 6, die)
    run = start(source)
    with pytest.raises(Killed), patch.object(leases.Held, "release"):
        work(ADVANCE_RUNS)
    run.refresh_from_db()
    committed, asked = run.cursor.pages, len(sandbox.events.requests)

    work(ADVANCE_RUNS)
    assert len(sandbox.events.requests) == asked  # Its lease still holds.
    assert 0 < committed < 6
    assert run.rows.count() == run.read == committed * 10
    assert counts(finish(run)) == {"created": 80}
    assert len(sandbox.events.requests) - asked == 8 - committed


def test_a_worker_that_lost_its_lease_stores_nothing(sandbox, source, monkeypatch):
    sandbox.events.fill(30)
    after_storing_page(monkeypatch, 1, lambda: Lease.objects.update(token=uuid4()))

    run = work_on(start(source))

    assert (run.read, run.rows.count(), run.faults, emails(sandbox)) == (0, 0, 0, set())


def test_reading_ends_while_hubspot_is_down(sandbox, source):
    sandbox.events.fill(150)
    with sandbox.hubspot.outage():
        run = work_on(start(source))
    sandbox.events.expire_page_tokens()

    assert (run.cursor.is_last, run.pending, run.feed.watermark) == (True, 150, None)
    assert "HubSpot answered 503" in run.problem
    assert (finish(run).state, run.restarts) == ("completed", 0)
    assert emails(sandbox) == addresses(150)


@pytest.mark.parametrize(
    "fault", [faults.server_error(), faults.html(200, after_effect=True), faults.time_out(after_effect=True)]
)
def test_a_batch_without_a_clear_answer_is_sent_again(sandbox, source, fault):
    sandbox.events.fill(120)
    sandbox.hubspot.fail(fault, path="/batch/upsert")

    run = pull(source)

    assert (run.state, run.created + run.updated) == ("completed", 120)
    assert emails(sandbox) == addresses(120)


def test_a_restart_counts_each_row_once(sandbox, add_source):
    source = add_source(lookback="30d", rules=[{"status": [410], "outcome": "restart"}])
    rows = sandbox.events.fill(35)
    pull(source)
    rows.edit(1, first_name="Edited")
    rows.edit(2, email="")
    run = stalled(sandbox, source, after_pages=2)
    sandbox.events.expire_page_tokens()

    assert counts(finish(run)) == {"updated": 1, "skipped": 1, "unchanged": 33}
    assert (run.restarts, run.read, run.cursor.pages) == (1, 35, 4)


def test_an_edit_of_the_source_starts_the_run_over_without_the_old_values(sandbox, source, add_source):
    sandbox.events.fill(30)
    run = stalled(sandbox, source, after_pages=2)
    add_source(mappings=[EMAIL, {"path": "last_name", "property": "lastname"}])

    assert counts(finish(run)) == {"created": 30}
    assert {name for write in sandbox.hubspot.crm.writes for name in write.properties} == {
        "email",
        "lastname",
    }


def test_a_paused_run_waits_and_a_resumed_one_goes_on(sandbox, source, work):
    sandbox.events.fill(30)
    run = stalled(sandbox, source, after_pages=1)
    runs.pause(run=run)

    assert (work_on(run).state, run.read, emails(sandbox)) == ("paused", 10, set())
    runs.resume(run=run, now=timezone.now())
    work(ADVANCE_RUNS)
    assert emails(sandbox) == addresses(30)


def test_a_worker_notices_a_pause_in_mid_slice(sandbox, source, monkeypatch):
    sandbox.events.fill(500)
    run, start_writes = start(source), pipeline.Pipeline._start_writes

    def pause_once_reading(self):
        if sandbox.events.requests:
            runs.pause(run=run)
        start_writes(self)

    monkeypatch.setattr(pipeline.Pipeline, "_start_writes", pause_once_reading)

    assert (work_on(run).state, selectors.working_runs()) == ("paused", {})
    assert run.cursor.pages == len(sandbox.events.requests) < 50


def test_a_cancelled_run_accounts_for_its_rows_and_the_next_one_reads_them(sandbox, source):
    sandbox.events.fill(30)
    run = stalled(sandbox, source, after_pages=2)

    runs.cancel(run=run, now=timezone.now())

    assert (finish(run).state, counts(run), emails(sandbox)) == ("cancelled", {"skipped": 20}, set())
    assert counts(pull(source)) == {"created": 30}


def test_a_trigger_during_a_cancellation_gets_a_run_of_its_own_afterwards(sandbox, source):
    sandbox.events.fill(30)
    cancelled = stalled(sandbox, source, after_pages=2)
    runs.cancel(run=cancelled, now=timezone.now())

    run = start(source)

    assert start(source) == run
    assert list(selectors.due_runs()) == [cancelled]
    assert (finish(run).state, counts(run)) == ("completed", {"created": 30})
    assert Run.objects.get(pk=cancelled.pk).state == "cancelled"


def test_a_fault_of_our_own_is_retried_but_not_for_ever(sandbox, source, monkeypatch):
    sandbox.events.fill(30)
    after_storing_page(monkeypatch, 2, lambda: 1 / 0)
    assert counts(finish(start(source), may_crash=True)) == {"created": 30}

    monkeypatch.setattr(staging, "store_page", None)
    run = finish(start(source), may_crash=True)
    assert (run.state, "internal error" in run.error) == ("failed", True)


def give_to_a_worker(run):
    leases.take(f"{ADVANCE_RUNS}:{run.pk}", lasts=timedelta(minutes=1))


def test_runs_share_their_sources_calls_at_once(db):
    runs = RunFactory.create_batch(3, feed__source=SourceFactory(max_concurrency=2))
    assert selectors.runs_to_advance() == [runs[0].pk, runs[1].pk]

    give_to_a_worker(runs[2])

    assert selectors.runs_to_advance() == [runs[0].pk]


def test_only_so_many_runs_are_worked_on_at_once(db):
    runs = RunFactory.create_batch(selectors.MAX_RUNS_AT_ONCE + 1)

    assert selectors.runs_to_advance() == [run.pk for run in runs[:-1]]


def test_a_run_whose_place_was_taken_since_it_was_listed_waits(sandbox, add_source):
    source = add_source(max_concurrency=1)
    listed = start(source)
    give_to_a_worker(RunFactory(feed__source=source))

    replace(tasks.advance_runs, subjects=lambda: [listed.pk])()

    assert (sandbox.events.requests, WorkWait.objects.count()) == ([], 0)


@pytest.mark.parametrize("task", [ADVANCE_RUNS, "paging.start_scheduled"])
def test_an_idle_sweep_costs_one_query(work, task, django_assert_num_queries):
    with django_assert_num_queries(1):
        work(task)
