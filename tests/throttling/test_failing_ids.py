from django.utils import timezone

from core.models import Alert
from portal.contacts import Person
from sandbox.windows import busiest_window
from throttling import people
from throttling.models import Arrival, Gate
from throttling.services import gates


def poison(scene, enrollment):
    scene.hubspot.completions.refused_ids[enrollment.executions[0].callback_id] = 500


def keep_sweeping(scene, times=20):
    for _ in range(times):
        scene.wait(seconds=2)


def test_id_that_always_fails_is_set_aside_and_tried_again_later(scene):
    enrollments = scene.enroll(scene.gate(settings="paused = true"), 6)
    poison(scene, enrollments[1])

    gates.resume(gate=Gate.objects.get())
    keep_sweeping(scene)
    assert [email.address[:2] for email in scene.sent] == ["p1", "p3", "p4", "p5", "p6"]
    assert scene.reasons(scene.enroll(scene.workflow("nurture"))) == {"ok": 1}
    assert "HubSpot fails" in people.verdict(
        person=Person().also(emails=["p2@example.com"]), now=timezone.now()
    )
    assert Alert.objects.get().title == "HubSpot keeps failing on some held contacts"

    scene.hubspot.completions.refused_ids.clear()
    scene.wait(hours=1)
    assert scene.reasons(enrollments) == {"ok": 6}
    assert not Arrival.objects.exclude(detail="")


def test_id_that_always_fails_does_not_keep_the_only_slot(scene):
    enrollments = scene.enroll(scene.gate(settings='caps = ["1/10m"]'), 4)
    poison(scene, enrollments[1])

    for _ in range(45):
        scene.wait(minutes=3)

    assert scene.reasons(enrollments) == {"ok": 3, "held": 1}
    assert busiest_window([email.at for email in scene.sent], 600) == 1


def test_refusal_that_always_fails_stalls_nobody_and_ends_with_its_block(scene):
    enrollments = scene.enroll(scene.gate(settings="paused = true"), 4)
    poison(scene, enrollments[0])

    scene.triage("discard")
    keep_sweeping(scene)
    assert scene.reasons(enrollments) == {"held": 1, "discarded": 3}

    scene.wait(days=29)
    assert not Arrival.objects.unanswered()


def test_long_outage_sets_nobody_aside(scene):
    contacts = scene.contacts(5)
    scene.enroll(scene.gate(settings="paused = true"), contacts)
    gates.resume(gate=Gate.objects.get())

    with scene.hubspot.outage():
        for _ in range(12):
            scene.wait(minutes=1)
    assert Arrival.objects.filter(state="queued", failed_calls=0).count() == 5
    scene.wait(minutes=1)

    assert [email.contact_id for email in scene.sent] == contacts


def test_full_calls_are_halved_in_order_around_two_bad_ids(scene):
    workflow, contacts = scene.gate(settings="paused = true"), scene.contacts(130)
    enrollments = scene.enroll(workflow, contacts)
    poison(scene, enrollments[70])
    poison(scene, enrollments[71])

    gates.resume(gate=Gate.objects.get())
    keep_sweeping(scene)

    assert [email.contact_id for email in scene.sent] == contacts[:70] + contacts[72:]
    assert len(scene.hubspot.requests) < 50


def test_outage_that_spares_only_the_empty_call_loses_nobody_and_brings_no_burst(scene):
    enrollments = scene.enroll(scene.gate(settings='caps = ["3/10m"]\npaused = true'), 8)
    for enrollment in enrollments:
        poison(scene, enrollment)
    gates.resume(gate=Gate.objects.get())
    for _ in range(30):
        scene.wait(minutes=2)

    scene.hubspot.completions.refused_ids.clear()
    for _ in range(30):
        scene.wait(minutes=6)

    assert scene.reasons(enrollments) == {"ok": 8}
    assert busiest_window([email.at for email in scene.sent], 600) <= 3
