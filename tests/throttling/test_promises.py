"""Whatever happens, no window exceeds a cap and every execution ends with exactly one outcome."""

import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connections

from portal.calls import Call
from sandbox import faults
from sandbox.hubspot import gate, send_email
from sandbox.windows import busiest_window
from tests.harness import wait_until
from tests.throttling.factories import GateFactory
from throttling.models import Arrival, Gate, SendingPolicy
from throttling.selectors import usage
from throttling.services import admission, counts, gates

KEYS = ("first", "second")
ACCOUNT_CAP = 9
FAULTS = [
    faults.server_error(),
    faults.server_error(after_effect=True),
    faults.time_out(after_effect=True, seconds=0),
    faults.html(403),
]


class Story:
    """A seeded series of things that can happen to two gates."""

    def __init__(self, scene, seed):
        self.scene, self.random, self.enrollments = scene, random.Random(seed), []
        self.caps = defaultdict(list)  # Workflow id: (emails before the change, cap).
        scene.configure(f'[account]\ncaps = ["{ACCOUNT_CAP}/20m"]')
        self.workflows = {
            key: scene.gate(key, f'max_hold = "2h"\npace = "{self.random.choice(["burst", "even"])}"')
            for key in KEYS
        }
        scene.hubspot.engine.courier.duplicates = scene.hubspot.engine.courier.lost_answers = 0.15
        for key in KEYS:
            self.change_cap(key)

    def arrive(self, key):
        self.enrollments += self.scene.enroll(self.workflows[key], self.random.randint(1, 6))

    def repeat_a_call(self, _):
        if self.enrollments:
            self.scene.hubspot.engine.redeliver(self.random.choice(self.enrollments).executions[0])

    def change_cap(self, key):
        cap = self.random.randint(1, 6)
        Gate.objects.filter(key=key).update(caps=f"{cap}/10m")
        self.caps[self.workflows[key].id].append((len(self.scene.sent), cap))

    def pause_or_resume(self, key):
        self.random.choice([gates.pause, gates.resume])(gate=Gate.objects.get(key=key))

    def break_hubspot(self, _):
        self.scene.hubspot.fail(self.random.choice(FAULTS), times=self.random.randint(1, 3))

    def poison_an_id(self, _):
        if held := [each for each in self.enrollments if each.is_blocked]:
            self.scene.hubspot.completions.refused_ids[self.random.choice(held).executions[0].callback_id] = (
                500
            )

    def wait(self, _):
        self.scene.wait(seconds=self.random.choice([1, 4, 45, 240, 599, 602, 1300]))

    def play(self, steps):
        events = [
            self.arrive,
            self.repeat_a_call,
            self.change_cap,
            self.pause_or_resume,
            self.break_hubspot,
            self.poison_an_id,
            self.wait,
        ]
        for event in self.random.choices(events, weights=[4, 2, 1, 1, 1, 1, 9], k=steps):
            event(self.random.choice(KEYS))
        self.scene.hubspot.recover()
        self.scene.hubspot.completions.refused_ids.clear()
        self.scene.hubspot.engine.courier.lost_answers = 0
        for minutes in [11, 11, 11, 11, 120, 120, 120]:
            self.scene.wait(minutes=minutes)
            gates.resume(gate=Gate.objects.get(key=self.random.choice(KEYS)))


@pytest.mark.parametrize("seed", range(3))
def test_caps_hold_and_everyone_gets_one_outcome(scene, seed):
    story = Story(scene, seed)

    story.play(steps=45)

    assert len(scene.sent) > 5
    assert busiest_window([email.at for email in scene.sent], 20 * 60) <= ACCOUNT_CAP
    for index, email in enumerate(scene.sent):
        cap = [cap for since, cap in story.caps[email.workflow_id] if since <= index][-1]
        window = [each for each in scene.sent[: index + 1] if each.at > email.at - 600]
        assert sum(each.workflow_id == email.workflow_id for each in window) <= cap
    assert {each.executions[0].state for each in story.enrollments} <= {"answered", "completed"}
    assert Arrival.objects.count() == len(story.enrollments)
    assert not Arrival.objects.unanswered()


@pytest.mark.django_db(transaction=True)
def test_without_the_sending_lock_two_batches_take_the_same_slot(monkeypatch):
    """The control for the race below: the lock is what keeps the cap."""
    GateFactory(key="nurture", caps="1/1h")
    both_have_counted, gate_statuses = Barrier(2, timeout=30), usage.gate_statuses

    def count_then_wait(*args, **kwargs):
        statuses = gate_statuses(*args, **kwargs)
        both_have_counted.wait()
        return statuses

    def arrive(name):
        try:
            call = Call(callback_id=name, key="nurture", object_id=name, email=f"{name}@example.com")
            return admission.admit([call])[0]["proceed"]
        finally:
            connections.close_all()

    SendingPolicy.load()
    monkeypatch.setattr(counts, "lock_sending", lambda: None)
    monkeypatch.setattr(usage, "gate_statuses", count_then_wait)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(arrive, "ab")) == ["true", "true"]


@pytest.mark.stack(web_processes=2)
def test_real_processes_racing_keep_the_cap_and_the_frequency_cap(stack, sandbox, configure):
    configure('[[gate]]\nkey = "nurture"\ncaps = ["60/1h"]\n[[gate]]\nkey = "a"\n[[gate]]\nkey = "b"\n')
    hubspot = sandbox.hubspot
    hubspot.engine.courier.duplicates = 0.1

    hubspot.engine.enroll(hubspot.workflows.add(gate("nurture"), send_email()), hubspot.crm.add_contacts(190))
    one_person = [{"gate": key, "contact_id": "1", "email": "ada@example.com"} for key in "ab" * 32]
    answers = sandbox.post_many("/api/gate", one_person)
    sandbox.settle()

    assert (len(hubspot.mail.sent), hubspot.engine.states["blocked"]) == (60, 130)
    assert [answer.json["proceed"] for answer in answers].count("true") == 4

    configure('[[gate]]\nkey = "nurture"\ncaps = ["190/1h"]', release=True)
    wait_until(lambda: len(hubspot.mail.sent) == 190)
    assert {completion.verdict for completion in hubspot.completions.log} <= {"applied", "repeated"}
