"""A run outlives its worker, its page token and HubSpot's outages, and obeys the operator."""

import math

import pytest
from django.utils import timezone

from core.work.leases import LeaseLost
from paging.models import Run
from paging.services import pipeline, runs, staging, turns, worker
from sandbox import faults
from tests.paging.conftest import EMAIL, addresses, counts, emails, finish, pull, start, take_turn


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
        run = take_turn(start(source))
    sandbox.events.recover()
    return run


def test_a_killed_worker_is_followed_at_the_first_page_it_did_not_commit(sandbox, source, monkeypatch):
    sandbox.events.quirks.newest_first = True
    sandbox.events.fill(80)
    after_storing_page(monkeypatch, 6, die)
    run = start(source)
    with pytest.raises(Killed):
        worker.advance()
    run.refresh_from_db()
    committed, asked = run.cursor.pages, len(sandbox.events.requests)

    assert not worker.advance()  # Its lease still holds.
    assert 0 < committed < 6
    assert run.rows.count() == run.read == committed * 10
    assert counts(finish(run)) == {"created": 80}
    assert len(sandbox.events.requests) - asked == 8 - committed


def test_a_worker_that_lost_its_lease_stores_nothing(source):
    start(source)
    slow = turns.claim(work=Run.objects.all(), now=timezone.now())
    turns.claim(work=Run.objects.all(), now=timezone.now() + turns.LEASE)

    with pytest.raises(LeaseLost), turns.Turn(slow, calls=None).locked():
        pass


def test_reading_ends_while_hubspot_is_down(sandbox, source):
    sandbox.events.fill(150)
    with sandbox.hubspot.outage():
        run = take_turn(start(source))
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


def test_a_paused_run_waits_and_a_resumed_one_goes_on(sandbox, source):
    sandbox.events.fill(30)
    run = stalled(sandbox, source, after_pages=1)
    runs.pause(run=run)

    assert (take_turn(run).state, run.read, emails(sandbox)) == ("paused", 10, set())
    runs.resume(run=run, now=timezone.now())
    assert worker.advance()
    assert emails(sandbox) == addresses(30)


def test_a_worker_notices_a_pause_in_mid_turn(sandbox, source, monkeypatch):
    sandbox.events.fill(500)
    run, start_writes = start(source), pipeline.Pipeline._start_writes

    def pause_once_reading(self):
        if sandbox.events.requests:
            runs.pause(run=run)
        start_writes(self)

    monkeypatch.setattr(pipeline.Pipeline, "_start_writes", pause_once_reading)

    assert (take_turn(run).state, run.lease_token) == ("paused", None)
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
    assert list(turns.due_runs(timezone.now())) == [cancelled]
    assert (finish(run).state, counts(run)) == ("completed", {"created": 30})
    assert Run.objects.get(pk=cancelled.pk).state == "cancelled"


def test_a_fault_of_our_own_is_retried_but_not_for_ever(sandbox, source, monkeypatch):
    sandbox.events.fill(30)
    after_storing_page(monkeypatch, 2, lambda: 1 / 0)
    assert counts(pull(source)) == {"created": 30}

    monkeypatch.setattr(staging, "store_page", None)
    assert "internal error" in pull(source).error


def test_runs_share_their_sources_calls_at_once(add_source):
    source = add_source(max_concurrency=2)
    for event in "123":
        start(source, event_id=event)

    claimed = [turns.claim(work=Run.objects.all(), now=timezone.now()) for _ in range(3)]

    assert [run and run.feed.variables["event_id"] for run in claimed] == ["1", "2", None]


def test_an_idle_sweep_costs_one_query(db, django_assert_num_queries):
    with django_assert_num_queries(1):
        worker.advance()
