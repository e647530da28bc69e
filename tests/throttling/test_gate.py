from datetime import timedelta

import pytest
from django.utils import timezone

from core.models import Alert
from sentinel.models import Incident, RunningCount
from throttling import selectors
from throttling.models import Arrival, Gate, SendCounter
from throttling.services import gates


def test_contacts_over_the_cap_are_blocked_without_proceed(scene):
    enrollments = scene.enroll(scene.gate(settings='caps = ["3/1h"]'), 5)

    assert len(scene.sent) == 3
    assert scene.reasons(enrollments) == {"ok": 3, "held": 2}
    execution = enrollments[-1].executions[0]
    assert "proceed" not in execution.outputs
    assert execution.expires_at - execution.blocked_at == timedelta(days=28).total_seconds()
    assert SendCounter.objects.values_list("arrived", "sent", "held", "refused").get() == (5, 3, 2, 0)


def test_every_cap_of_a_gate_is_enforced(scene):
    workflow = scene.gate(settings='caps = ["2/1m", "3/1h"]\noverflow = "deny"')

    first = scene.enroll(workflow, 3)
    scene.wait(minutes=2)
    second = scene.enroll(workflow, 3)

    assert scene.reasons(first) == {"ok": 2, "rate_limited": 1}
    assert scene.reasons(second) == {"ok": 1, "rate_limited": 2}


def test_workflows_share_a_gate_whatever_the_case_of_its_key(scene):
    scene.enroll(scene.gate(settings='caps = ["3/1h"]'), 2)
    scene.enroll(scene.workflow(" Nurture "), 2)

    assert len(scene.sent) == 3


def test_unknown_gate_is_created_paused_and_loses_nobody(scene):
    enrollments = scene.enroll(scene.workflow("nurtrue"), 2)
    scene.wait(minutes=1)
    assert scene.reasons(enrollments) == {"held": 2}
    assert Alert.objects.get().title == "A workflow named an unknown gate: nurtrue"

    gates.resume(gate=Gate.objects.get())
    scene.wait(seconds=1)

    assert len(scene.sent) == 2
    assert Alert.objects.get().cleared_at


def test_contact_rules_come_before_a_full_cap(scene):
    scene.gate(settings='caps = ["1/1h"]')
    scene.ask("1")

    assert scene.ask("2", email="")["reason"] == "no_email"
    assert scene.ask("3", hs_email_optout="true") == {
        "proceed": "false",
        "reason": "suppressed",
        "delayMinutes": "0",
    }


def test_repeated_call_gets_the_same_answer_and_spends_nothing(scene):
    scene.gate(settings='caps = ["2/1h"]')

    answers = [scene.ask("1", execution_id="a") for _ in range(3)]

    assert {answer["proceed"] for answer in answers} == {"true"}
    assert [scene.ask(contact)["reason"] for contact in "23"] == ["ok", "rate_limited"]


def test_true_over_a_minute_old_is_judged_again(scene):
    scene.gate()
    scene.ask("1", execution_id="a")
    scene.ask("2")
    scene.gate(settings='caps = ["1/1h"]')

    scene.wait(seconds=59)
    assert scene.ask("1", execution_id="a")["reason"] == "ok"
    scene.wait(seconds=2)
    assert scene.ask("1", execution_id="a")["reason"] == "rate_limited"


def test_repeated_true_counts_from_when_it_was_last_given(scene):
    scene.gate(settings='caps = ["1/1m"]')
    scene.ask("1", execution_id="a")
    scene.wait(seconds=50)
    scene.ask("1", execution_id="a")

    scene.wait(seconds=30)
    assert scene.ask("2")["reason"] == "rate_limited"
    scene.wait(seconds=32)
    assert scene.ask("2")["reason"] == "ok"


def test_execution_id_of_another_contact_is_refused(scene):
    scene.gate()
    scene.ask("1", execution_id="a")

    assert "execution_id" in scene.ask("2", execution_id="a")["error"]


def test_guard_refuses_the_same_step_for_a_day_but_not_the_next_step(scene):
    scene.gate()
    workflow, contact = scene.workflow("nurture", "nurture"), scene.contacts(1)

    scene.enroll(workflow, contact)
    scene.wait(hours=23)
    again = scene.enroll(workflow, contact)
    assert (len(scene.sent), scene.reasons(again)) == (2, {"repeat_enrollment": 1})

    scene.wait(hours=2)
    scene.enroll(workflow, contact)
    assert len(scene.sent) == 4


def test_guard_needs_a_known_workflow(scene):
    scene.gate()

    assert [scene.ask()["reason"] for _ in range(2)] == ["ok", "ok"]
    assert [scene.ask("2", workflow_id="7")["reason"] for _ in range(2)] == ["ok", "repeat_enrollment"]


@pytest.mark.parametrize("same_id", [{}, {"execution_id": "a"}])
def test_asking_again_when_told_works(scene, same_id):
    scene.gate(settings='caps = ["1/1h"]')
    scene.ask("1")

    refusal = scene.ask("2", workflow_id="7", **same_id)
    scene.wait(minutes=int(refusal["delayMinutes"]))

    assert scene.ask("2", workflow_id="7", **same_id)["proceed"] == "true"
    assert RunningCount.objects.get(key="7").total == 1


def test_refused_callers_are_spread_at_the_speed_of_the_cap(scene):
    scene.gate(settings='caps = ["6/1h"]')

    delays = [int(scene.ask(str(number))["delayMinutes"]) for number in range(10)]

    assert delays == [0] * 6 + [61, 71, 81, 91]
    assert scene.ask("7")["delayMinutes"] == "71"


def test_callers_that_never_come_back_are_listed(scene):
    scene.gate(settings='caps = ["1/1h"]')
    for contact in "123":
        scene.ask(contact)

    scene.wait(hours=5)
    scene.ask("2")

    assert [each.contact_id for each in selectors.never_came_back(now=timezone.now())] == ["3"]


def test_outside_hours_says_when_the_gate_opens(scene):
    scene.gate(settings='send_hours = "9am-5pm"\nsend_days = ["Monday"]\ntime_zone = "america/new york"')

    assert scene.ask() == {"proceed": "false", "reason": "outside_hours", "delayMinutes": "300"}


def test_watch_only_lets_everyone_through_until_everything_is_held(scene):
    workflow = scene.gate(settings='caps = ["1/1h"]\nwatch_only = true')

    scene.enroll(workflow, 3)
    gates.hold_everything()
    held = scene.enroll(workflow)

    assert (len(scene.sent), scene.reasons(held)) == (3, {"held": 1})
    watched = Arrival.objects.order_by("pk").values_list("watched_reason", flat=True)
    assert list(watched) == ["", "rate_limited", "rate_limited", ""]


def test_request_that_crosses_the_threshold_is_itself_held(scene):
    workflow = scene.gate()
    scene.threshold(workflow, "3/5m")

    enrollments = scene.enroll(workflow, 6)
    scene.wait(hours=2)

    assert scene.reasons(enrollments) == {"ok": 3, "held": 3}
    numbers = selectors.incident_numbers(incident_id=Incident.objects.get().pk)
    assert {each.label: each.value for each in numbers} == {"Let through": 3, "Held in quarantine": 3}


def test_enrollment_is_counted_once_however_many_gates_it_passes(scene):
    scene.gate(settings="exempt = true")
    scene.gate("later", "exempt = true")
    workflow = scene.workflow("nurture", "later")

    scene.enroll(workflow, 2)
    for key in ["nurture", "later"] * 2:
        scene.ask(gate=key, workflow_id="7")

    assert dict(RunningCount.objects.values_list("key", "total")) == {str(workflow.id): 2, "7": 2}


def test_one_gate_cannot_take_the_whole_account_cap(scene):
    scene.configure('[account]\ncaps = ["20/1h"]')
    blast, receipts = scene.gate("blast"), scene.gate("receipts")

    assert scene.reasons(scene.enroll(blast, 25)) == {"ok": 18, "held": 7}
    assert scene.reasons(scene.enroll(receipts, 3)) == {"ok": 2, "held": 1}


@pytest.mark.parametrize(
    ("fields", "answer"),
    [
        ({"contact_id": 120000000007}, {"delayMinutes": "35"}),
        ({"contact_id": " 7 ", "buckets": "4", "spacing_minutes": 10.0}, {"delayMinutes": "30"}),
        ({"contact_id": "ada"}, {"error": "contact_id must be a whole number."}),
        ({"contact_id": 7, "buckets": 0}, {"error": "buckets must be a whole number from 1 to 10,000."}),
    ],
)
def test_drip_is_the_contact_id_modulo_buckets_times_spacing(sandbox, fields, answer):
    assert sandbox.post("/api/drip", **fields).json == answer


def test_callers_refused_at_a_gate_with_no_cap_come_back_soon_after_it_opens(scene):
    scene.gate(settings='caps = []\nsend_hours = "10:00-17:00"')

    delays = [int(scene.ask(str(number))["delayMinutes"]) for number in range(70)]

    assert (min(delays), max(delays)) == (60, 62)
