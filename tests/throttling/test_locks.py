"""The gates beside other work that takes locks, on two connections and with the timing forced."""

from threading import Event

import pytest
from django.db import connection, transaction
from django.utils import timezone

from console import configuration, erasure, merges
from core.db.locks import Lock, lock
from core.work.threads import CallPool
from portal.calls import Call
from portal.contacts import Person
from tests.harness import wait_until
from tests.throttling.factories import GateFactory, HeldArrivalFactory
from throttling.models import Arrival, Gate, Triage
from throttling.rules.outcomes import Reason, State
from throttling.services import admission, counts, gates, triage

pytestmark = pytest.mark.django_db(transaction=True)


def someone_waits():
    with connection.cursor() as cursor:
        cursor.execute("SELECT FROM pg_locks WHERE NOT granted")
        return cursor.rowcount > 0


@pytest.fixture
def overlap(monkeypatch):
    """Runs `first` until it has the sending lock, then `second` until it waits, and then lets both end."""

    def run(first, second):
        has_lock, may_go_on, lock_sending = Event(), Event(), counts.lock_sending

        def lock_and_stop():
            lock_sending()
            has_lock.set()
            assert may_go_on.wait(30)

        monkeypatch.setattr(counts, "lock_sending", lock_and_stop)
        with CallPool(2) as pool:
            try:
                running = [pool.submit(first)]
                assert has_lock.wait(30)
                running.append(pool.submit(second))
                wait_until(someone_waits)
            finally:
                may_go_on.set()
        return [each.result() for each in running]

    return run


def capped(**fields):
    """Saving its gate takes the sending lock, to have it judged again."""
    return HeldArrivalFactory(state=State.UNTIL_ELIGIBLE, reason=Reason.FREQUENCY_CAPPED, **fields)


def erasing(arrival):
    return lambda: erasure.erase(person=Person().also(emails=[arrival.email]), now=timezone.now())


def test_apply_beside_an_erasure_does_not_deadlock(overlap):
    arrival = capped()
    document = {"gate": [{"key": "nurture", "caps": ["9/1h"]}], "suppression": {"bounce_period": "11d"}}

    changed, _ = overlap(lambda: configuration.apply(document), erasing(arrival))

    assert len(changed) == 2
    assert str(Gate.objects.get().caps) == "9/1h"
    assert Arrival.objects.values_list("email", "outcome").get() == ("", "suppressed")


def test_apply_beside_resuming_a_gate_does_not_deadlock(overlap):
    capped()
    paused = capped(gate__key="second", gate__paused=True).gate
    document = {"gate": [{"key": key, "caps": ["9/1h"]} for key in ("nurture", "second")]}

    overlap(lambda: configuration.apply(document), lambda: gates.resume(gate=paused))

    assert [(str(gate.caps), gate.paused) for gate in Gate.objects.all()] == [("9/1h", False)] * 2


def test_triage_beside_the_erasure_of_someone_its_reason_names_does_not_deadlock(overlap):
    arrival = HeldArrivalFactory()
    job = triage.preview(action="discard", arrivals=Arrival.objects.all(), scope="All", now=timezone.now())
    triage.start(triage=job, by="operator", reason=f"Asked by {arrival.email}")

    overlap(lambda: triage.advance(triage_id=job.pk), erasing(arrival))

    assert Triage.objects.values_list("reason", "position").get() == ("Asked by [erased]", 1)


@pytest.mark.parametrize("busy", [Lock.ENRICHMENT_INTAKE, Lock.ADDRESSES], ids=lambda each: each.name)
def test_merge_that_waits_for_another_feature_stalls_no_gate(busy):
    GateFactory(key="open")
    held = HeldArrivalFactory(contact_id="1")
    call = Call(callback_id="new", key="open", object_id="3", email="c3@example.com")

    with CallPool(2) as pool, transaction.atomic():
        lock(busy)
        merge = pool.submit(merges.merge, old_ids=["1"], new_id="2", now=timezone.now())
        wait_until(someone_waits)
        [answer] = pool.submit(admission.admit, [call]).result(timeout=5)
        assert (answer["proceed"], merge.done()) == ("true", False)

    merge.result()
    assert Arrival.objects.get(pk=held.pk).contact_id == "2"
