import csv
import io

import pytest
from auditlog.models import LogEntry
from django.utils import timezone

from core.models import Alert
from sentinel.models import Incident
from sentinel.services import incidents
from throttling import alerts
from throttling.models import Arrival, Triage
from throttling.services import holds, triage

PAGE = "/admin/throttling/triage/groups/"


@pytest.fixture
def workflow(scene):
    """It has let one contact through, and the next opens an incident."""
    workflow = scene.gate(settings='caps = ["4/1h"]')
    scene.threshold(workflow, "1/5m")
    scene.enroll(workflow)
    return workflow


def groups(response):
    return {
        breakdown.title: {group.label: group.count for group in breakdown.groups}
        for breakdown in response.context["breakdowns"]
    }


def test_groups_are_counted_and_narrow_each_other(scene, workflow, client_as):
    scene.enroll(workflow, scene.contacts(2, "a.example"))
    scene.wait(minutes=1)
    scene.enroll(workflow, scene.contacts(3, "b.example"))
    viewer = client_as("Viewer")

    everything, narrowed = groups(viewer.get(PAGE)), groups(viewer.get(PAGE, {"domain": "b.example"}))

    assert everything["Email domain"] == {"b.example": 3, "a.example": 2}
    assert everything["Arrival minute"] == {"4 Jan 2027, 09:00": 2, "4 Jan 2027, 09:01": 3}
    assert narrowed["Enrollment"] == {"First enrollment": 3}
    assert viewer.post(PAGE, {"discard": ""}).status_code == 403


def test_contact_enrolled_before_is_grouped_as_a_repeat(scene, workflow, client_as):
    scene.wait(days=2)
    scene.enroll(workflow, 2)
    scene.enroll(workflow, [scene.sent[0].contact_id])

    found = groups(client_as("Viewer").get(PAGE))

    assert found["Enrollment"] == {"First enrollment": 1, "Repeat enrollment": 1}


def test_discard_needs_a_reason_and_acts_only_on_what_was_previewed(scene, workflow, client_as):
    operator = client_as("Operator")
    previewed = scene.enroll(workflow, scene.contacts(2, "a.example"))
    spared = scene.enroll(workflow, scene.contacts(1, "b.example"))
    confirm = operator.post(PAGE, {"discard": "domain=a.example"}).url
    spared += scene.enroll(workflow, scene.contacts(1, "a.example"))

    assert "p2@a.example" in operator.post(confirm, {"confirmed": "yes"}).text
    scene.wait(seconds=4)
    assert scene.reasons(previewed) == {"held": 2}
    operator.post(confirm, {"confirmed": "yes", "reason": "Bulk edit"})
    scene.wait(seconds=1)
    scene.wait(seconds=1)

    assert (scene.reasons(previewed), scene.reasons(spared)) == ({"discarded": 2}, {"held": 2})
    assert Triage.objects.values_list("state", "started_by", "final_counts__refused").get() == (
        "done",
        "operator",
        2,
    )
    assert LogEntry.objects.filter(additional_data={"action": "Discard", "reason": "Bulk edit"})
    export = operator.get("/admin/throttling/arrival/export/?show=ended")
    rows = csv.DictReader(io.StringIO(b"".join(export.streaming_content).decode("utf-8-sig")))
    assert {row["Email"] for row in rows} == {"p2@a.example", "p3@a.example"}


def test_released_contacts_obey_the_caps_and_stopping_holds_the_rest_again(scene, workflow):
    enrollments = scene.enroll(workflow, 6)

    job = scene.triage("release")
    scene.wait(seconds=4)
    assert scene.reasons(enrollments) == {"ok": 3, "held": 3}
    triage.stop(triage=job)
    scene.wait(hours=2)

    assert scene.reasons(enrollments) == {"ok": 3, "held": 3}
    assert Arrival.objects.quarantined().count() == 3
    assert Triage.objects.values_list("state", "final_counts__sent").get() == ("stopped", 3)


def test_stopping_a_discard_keeps_those_hubspot_has_not_heard_about(scene, workflow):
    enrollments = scene.enroll(workflow, 2)
    job = scene.triage("discard")
    scene.work("throttling.run_triage")

    triage.stop(triage=job)
    scene.wait(seconds=5)

    assert scene.reasons(enrollments) == {"held": 2}
    assert Arrival.objects.quarantined().count() == 2


def test_trial_passes_later_gates_while_the_incident_is_live(scene, monkeypatch):
    monkeypatch.setattr(triage, "TRIAL_SIZE", 2)
    scene.gate()
    workflow = scene.workflow("nurture", "nurture")
    scene.threshold(workflow, "1/5m")
    enrollments = scene.enroll(workflow, 1) + scene.enroll(workflow, 4)

    scene.triage("release", trial=True)
    scene.wait(seconds=4)

    assert [each.emails for each in enrollments] == [2, 2, 0, 2, 0]


def test_those_queued_just_before_an_incident_are_quarantined_with_it(scene):
    workflow = scene.gate(settings='caps = ["1/1h"]')
    scene.threshold(workflow, "3/5m")
    scene.enroll(workflow, 5)

    scene.wait(hours=2)

    assert (len(scene.sent), Arrival.objects.quarantined().count()) == (1, 4)


def test_after_an_incident_is_resolved_newcomers_do_not_wait_behind_its_quarantine(scene, workflow):
    quarantined = scene.enroll(workflow, 3)

    incidents.close(incident=Incident.objects.get(), by="operator", now=timezone.now())
    newcomer = scene.enroll(workflow)
    scene.wait(hours=2)

    assert (scene.reasons(newcomer), scene.reasons(quarantined)) == ({"ok": 1}, {"held": 3})


def test_quarantine_reminds_once_a_day_and_expires_at_its_deadline(scene, workflow):
    enrollments = scene.enroll(workflow, 2)

    for _ in range(5):
        scene.wait(hours=12)
        alerts.still_in_quarantine.check()
    assert Alert.objects.filter(title__startswith="2 contacts are still in quarantine").count() == 2

    scene.wait(days=25)
    assert scene.reasons(enrollments) == {"expired": 2}


def test_queued_contacts_can_be_discarded_from_the_list(scene, client_as):
    enrollments = scene.enroll(scene.gate(settings='caps = ["1/1h"]'), 3)
    operator, everything = client_as("Operator"), {"select_across": 1, "index": 0, "_selected_action": 1}

    confirm = operator.post("/admin/throttling/arrival/", {"action": "discard", **everything}).url
    operator.post(confirm, {"confirmed": "yes", "reason": "Wrong list"})
    scene.wait(seconds=4)

    assert scene.reasons(enrollments) == {"ok": 1, "discarded": 2}


def test_action_larger_than_a_chunk_covers_everyone_once(scene, monkeypatch):
    monkeypatch.setattr(holds, "CHUNK", 2)
    enrollments = scene.enroll(scene.gate(settings="paused = true"), 5)

    scene.triage("discard")
    scene.wait(seconds=4)

    assert scene.reasons(enrollments) == {"discarded": 5}
    scene.wait(seconds=1)
    assert Triage.objects.values_list("position", "final_counts__refused").get() == (5, 5)
