import pytest
from django.utils import timezone

from core.models import Alert
from sandbox import faults
from sandbox.windows import busiest_window
from sentinel.models import WatchedWorkflow
from throttling import alerts, selectors
from throttling.models import Arrival, Gate
from throttling.services import gates, release, triage


def times(scene):
    return [email.at for email in scene.sent]


def test_held_contacts_go_in_order_and_newcomers_do_not_overtake(scene):
    workflow = scene.gate(settings='caps = ["2/1h"]')
    contacts = scene.contacts(6)
    scene.enroll(workflow, contacts[:5])

    scene.clock.shift(3602)
    scene.enroll(workflow, contacts[5:])
    scene.wait(seconds=0)
    assert len(scene.sent) == 4
    scene.wait(hours=1)

    assert [email.contact_id for email in scene.sent] == contacts
    assert not Arrival.objects.unanswered()


def test_nothing_is_completed_within_three_seconds_of_its_block(scene):
    [enrollment] = scene.enroll(scene.gate(settings="paused = true"))
    gates.resume(gate=Gate.objects.get())

    scene.wait(seconds=3)
    scene.hubspot.engine.redeliver(enrollment.executions[0])
    scene.wait(seconds=3)
    assert scene.hubspot.completions.log == []
    scene.wait(seconds=1)
    assert len(scene.sent) == 1


def test_raising_a_cap_releases_more_at_once(scene):
    scene.enroll(scene.gate(settings='caps = ["1/1h"]'), 5)

    scene.gate(settings='caps = ["4/1h"]')
    scene.wait(seconds=4)

    assert len(scene.sent) == 4


def test_someone_who_unsubscribes_while_queued_is_not_sent_to(scene, work):
    enrollments = scene.enroll(scene.gate(settings='caps = ["1/1h"]'), 3)

    scene.hubspot.mail.unsubscribe("p2@example.com")
    scene.wait(minutes=5)
    work("suppression.sync")
    scene.wait(hours=1)

    assert [email.address for email in scene.sent] == ["p1@example.com", "p3@example.com"]
    assert enrollments[1].outputs["reason"] == "suppressed"


def test_frequency_cap_is_checked_again_at_release(scene):
    scene.configure('[account]\nfrequency_cap = "1/7d"')
    workflow, contact = scene.gate(settings="paused = true"), scene.contacts(1)
    enrollments = scene.enroll(workflow, contact) + scene.enroll(scene.workflow("nurture"), contact)

    gates.resume(gate=Gate.objects.get())
    scene.wait(seconds=4)

    assert scene.reasons(enrollments) == {"ok": 1, "frequency_capped": 1}


def test_pause_holds_even_at_a_gate_that_denies_overflow(scene):
    workflow = scene.gate(settings='caps = ["2/1h"]\noverflow = "deny"')
    gates.hold_everything()
    enrollments = scene.enroll(workflow, 3)
    scene.wait(days=1)
    assert scene.sent == []

    gates.resume_everything()
    scene.wait(seconds=1)

    assert scene.reasons(enrollments) == {"ok": 2, "held": 1}


def test_hold_ends_at_the_deadline_that_it_was_given(scene):
    enrollments = scene.enroll(scene.gate(settings='caps = ["1/7d"]\nmax_hold = "2d"'), 2)
    scene.gate(settings='max_hold = "1h"')

    scene.wait(hours=47)
    assert scene.reasons(enrollments) == {"ok": 1, "held": 1}
    scene.wait(hours=1)

    assert scene.reasons(enrollments) == {"ok": 1, "expired": 1}
    assert [completion.verdict for completion in scene.hubspot.completions.log] == ["applied"]


def test_even_pace_sends_one_every_two_minutes(scene):
    scene.enroll(scene.gate(settings='caps = ["30/1h"]\npace = "even"'), 4)

    for _ in range(12):
        scene.wait(seconds=30)

    assert [at - times(scene)[0] for at in times(scene)] == [0, 120, 240, 360]


def test_opening_of_send_hours_brings_no_catch_up_burst(scene):
    scene.enroll(scene.gate(settings='caps = ["30/1h"]\npace = "even"\nsend_hours = "12:00-17:00"'), 5)

    scene.wait(hours=2, minutes=59)
    assert scene.sent == []
    scene.wait(minutes=1)
    assert len(scene.sent) == 1


@pytest.mark.parametrize(("pace", "at_recovery"), [("burst", 5), ("even", 1)])
def test_hour_of_hubspot_being_down_brings_no_burst(scene, pace, at_recovery):
    scene.enroll(scene.gate(settings=f'caps = ["5/10m"]\npace = "{pace}"'), 20)
    before = len(scene.sent)

    with scene.hubspot.outage():
        for _ in range(12):
            scene.wait(minutes=5)
    scene.wait(minutes=2)

    assert len(scene.sent) - before == at_recovery
    assert [email.address for email in scene.sent] == [
        f"p{n + 1}@example.com" for n in range(len(scene.sent))
    ]


def test_call_that_timed_out_keeps_its_slots(scene):
    scene.enroll(scene.gate(settings='caps = ["2/1h"]'), 6)
    scene.hubspot.fail(faults.time_out(after_effect=True), times=1)

    scene.wait(minutes=61)
    for _ in range(8):
        scene.wait(minutes=20)

    assert len(scene.sent) == 6
    assert busiest_window(times(scene), 3600) == 2


def test_call_that_never_left_spends_nothing(scene):
    scene.enroll(scene.gate(settings='caps = ["2/1h"]'), 4)

    with scene.sandbox.unreachable():
        scene.wait(minutes=61)

    assert Arrival.objects.held().filter(slot_at=None, sent_at=None).count() == 2


def test_release_claimed_by_a_worker_that_died_is_sent_again(scene):
    enrollments = scene.enroll(scene.gate(settings='caps = ["2/1h"]'), 5)
    scene.clock.shift(3602)
    release.claim()

    scene.wait(seconds=10)
    assert len(scene.sent) == 2
    scene.wait(seconds=release.LEASE.total_seconds())

    assert scene.reasons(enrollments) == {"ok": 4, "held": 1}


def test_one_id_that_hubspot_refuses_does_not_sink_its_batch(scene):
    enrollments = scene.enroll(scene.gate(settings="paused = true"), 4)
    scene.hubspot.completions.refused_ids = {enrollments[1].executions[0].callback_id: 404}

    gates.resume(gate=Gate.objects.get())
    scene.wait(seconds=4)

    assert len(scene.sent) == 3
    assert Alert.objects.get().title == "HubSpot refused to release held contacts"
    assert not Arrival.objects.unanswered()


def test_workflow_that_is_off_keeps_its_contacts_and_blocks_nobody(scene):
    off, on = scene.gate(settings="paused = true"), scene.workflow("nurture")
    waiting, _ = scene.enroll(off, 2), scene.enroll(on)
    WatchedWorkflow.objects.filter(pk=off.id).update(is_enabled=False)
    gates.resume(gate=Gate.objects.get())

    scene.wait(seconds=4)
    assert (len(scene.sent), scene.reasons(waiting)) == (1, {"held": 2})

    WatchedWorkflow.objects.update(is_enabled=True)
    scene.wait(seconds=2)
    assert len(scene.sent) == 3


def test_backlogs_share_the_account_cap_equally(scene):
    scene.configure('[account]\ncaps = ["6/1h"]')
    first, second = scene.enroll(scene.gate("first"), 20), scene.enroll(scene.gate("second"), 5)

    scene.wait(minutes=61)

    assert (scene.reasons(first)["ok"], scene.reasons(second)["ok"]) == (6 + 3, 3)


def test_finish_time_comes_true(scene):
    scene.enroll(scene.gate(settings='caps = ["3/1h"]'), 10)
    [backlog] = selectors.backlogs(now=timezone.now()).values()

    for _ in range(3):
        scene.wait(hours=1, seconds=1)

    assert (backlog.queued, len(scene.sent)) == (7, 10)
    assert backlog.finishes_at.timestamp() == pytest.approx(times(scene)[-1], abs=5)


def test_queue_too_slow_for_its_deadlines_alerts_until_it_is_fixed(scene):
    scene.enroll(scene.gate(settings='caps = ["2/1d"]\nmax_hold = "60h"'), 9)

    alerts.holds_will_expire.check()
    assert Alert.objects.get().detail.startswith("About 3 of 7 will move on")

    scene.gate(settings='caps = ["9/1d"]')
    alerts.holds_will_expire.check()
    assert Alert.objects.get().cleared_at


@pytest.mark.parametrize(("pace", "after_each_hour"), [("burst", [2, 4, 6]), ("even", [1, 2, 3])])
def test_queue_of_a_watch_only_gate_drains_at_its_caps_however_many_pass_it(scene, pace, after_each_hour):
    workflow = scene.gate(settings=f'caps = ["2/1h"]\npace = "{pace}"')
    held = scene.enroll(workflow, 9)
    scene.gate(settings="watch_only = true")
    scene.wait(seconds=4)
    sent = [scene.reasons(held)["ok"]]

    for _ in range(2):
        scene.wait(minutes=15)
        scene.clock.shift(44 * 60)
        assert scene.reasons(scene.enroll(workflow, 3)) == {"ok": 3}
        scene.wait(seconds=62)
        sent.append(scene.reasons(held)["ok"])

    assert sent == after_each_hour


def test_those_whom_watch_only_let_past_count_once_it_is_switched_off(scene):
    workflow = scene.gate(settings='caps = ["2/1h"]\nwatch_only = true')
    scene.enroll(workflow, 3)

    scene.gate(settings='caps = ["3/1h"]\nwatch_only = false')

    assert scene.reasons(scene.enroll(workflow)) == {"held": 1}


@pytest.mark.parametrize("stop", [gates.hold_everything, lambda: gates.pause(gate=Gate.objects.get())])
def test_repeated_call_is_not_told_to_proceed_after_a_pause(scene, stop):
    workflow, courier = scene.gate(), scene.hubspot.engine.courier
    courier.lost_answers = 1
    enrollments = scene.enroll(workflow)
    courier.lost_answers = 0
    assert scene.ask(execution_id="once")["proceed"] == "true"

    stop()
    scene.wait(seconds=5)
    assert (scene.reasons(enrollments), scene.sent) == ({"held": 1}, [])
    assert scene.ask(execution_id="once")["reason"] == "paused"

    gates.resume_everything()
    gates.resume(gate=Gate.objects.get())
    scene.wait(seconds=4)
    assert len(scene.sent) == 1


def test_stopped_discard_takes_back_those_whose_call_never_left(scene):
    scene.enroll(scene.gate(settings="paused = true"), 3)
    job = scene.triage("discard")

    with scene.sandbox.unreachable():
        scene.wait(seconds=4)
        scene.wait(seconds=10)
    triage.stop(triage=job)
    scene.wait(seconds=10)

    assert Arrival.objects.held().count() == 3


def test_gate_that_denies_overflow_refuses_nobody_while_it_has_room(scene):
    workflow = scene.gate(settings='caps = ["5/1h"]\noverflow = "deny"\npaused = true')
    contacts = scene.contacts(3)
    scene.enroll(workflow, contacts[:2])

    gates.resume(gate=Gate.objects.get())
    scene.enroll(workflow, contacts[2:])
    scene.wait(seconds=4)

    assert [email.contact_id for email in scene.sent] == contacts
