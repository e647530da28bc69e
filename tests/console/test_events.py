import json
from datetime import timedelta

import pytest
import time_machine
from django.db import OperationalError
from django.utils import timezone

from console import alerts, tasks
from console.events import dispatch, intake
from console.models import WebhookEvent
from core.models import Alert
from enrichment.models import Job
from portal import contacts
from sandbox.hubspot import send_email
from tests.console.data import configure_everything

DISPATCH = "console.dispatch_events"


@pytest.fixture
def hooks(sandbox):
    return sandbox.hubspot.webhooks


@pytest.fixture
def deliver(sandbox, client):
    def post(payload, **changed_headers):
        path, body, headers = sandbox.hubspot.app.sign("/hubspot/events", payload)
        return client.post(path, body, content_type="application/json", headers=headers | changed_headers)

    return post


def merge(hooks, old_id, new_id):
    return hooks.event("object.merge", new_id, primaryObjectId=int(new_id), mergedObjectIds=[int(old_id)])


def waiting():
    return WebhookEvent.objects.filter(due_at__isnull=False)


def test_a_delivery_is_stored_in_one_query_and_a_repeat_adds_nothing(
    hooks, deliver, django_assert_num_queries
):
    events = [hooks.event("object.creation", str(n)) for n in range(1, 101)]
    assert deliver(events).json()["stored"] == 100

    with django_assert_num_queries(2):  # The test client adds one, for the time zone.
        answer = deliver([event | {"attemptNumber": 1} for event in reversed(events)])

    assert (answer.json()["stored"], waiting().count()) == (0, 100)


def test_events_that_share_an_event_id_are_both_kept(hooks, deliver):
    first = hooks.event("object.creation", "1")

    assert deliver([first, first | {"objectId": 2}, first]).json()["stored"] == 2


def test_events_of_no_use_are_acknowledged_and_dropped(hooks, deliver):
    company = hooks.event("object.creation", "1") | {"objectTypeId": "0-2"}
    association = hooks.event("contact.associationChange", "1") | {"objectId": None}

    answer = deliver([company, association, hooks.event("contact.somethingNew", "1")])

    assert (answer.status_code, WebhookEvent.objects.count()) == (200, 0)


@pytest.mark.parametrize("v3", ["", "forged"])
def test_only_a_version_3_signature_is_accepted(hooks, deliver, v3):
    answer = deliver([hooks.event("contact.privacyDeletion", "1")], **{"X-HubSpot-Signature-v3": v3})

    assert (answer.status_code, WebhookEvent.objects.count()) == (401, 0)


def test_another_accounts_events_are_refused(hooks, deliver):
    answer = deliver([hooks.event("contact.privacyDeletion", "1") | {"portalId": 7}])

    assert (answer.status_code, WebhookEvent.objects.count()) == (401, 0)


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        ({"objectId": None}, "objectId"),
        ({"objectId": "x"}, "objectId"),
        ({"occurredAt": 10**17}, "occurredAt"),
    ],
)
def test_an_unreadable_event_is_named_and_costs_no_other(hooks, deliver, damage, named):
    bad = hooks.event("object.creation", "1") | damage
    good = hooks.event("object.propertyChange", "2", propertyName="city", propertyValue="a\0b")

    alone, together = deliver([bad]), deliver([bad, good])

    assert (alone.status_code, together.status_code, together.json()["stored"]) == (400, 200, 1)
    assert named in alone.json()["error"]
    assert named in together.json()["unreadable"][0]


def test_half_a_character_in_a_property_value_costs_no_event(hooks, deliver):
    cut_short = hooks.event("object.propertyChange", "2", propertyName="city", propertyValue="Oslo \ud83d")
    body = json.dumps([cut_short, hooks.event("contact.privacyDeletion", "1")]).encode()

    assert deliver(body).json() == {"stored": 2, "unreadable": []}


def test_hubspot_is_told_to_retry_while_the_database_is_down(hooks, deliver, monkeypatch):
    def fail(*args, **kwargs):
        raise OperationalError

    monkeypatch.setattr(intake.bulk, "insert", fail)

    assert deliver([hooks.event("object.creation", "1")]).status_code == 503


def test_merges_in_any_order_lead_to_the_last_survivor(hooks, work):
    for event in (merge(hooks, "2", "3"), merge(hooks, "1", "2")):
        hooks.send([event])
        work(DISPATCH)

    assert contacts.current_ids(["1", "2", "3"]) == {"1": "3", "2": "3"}
    assert list(WebhookEvent.objects.values_list("contact_ids", "due_at")) == [([], None)] * 2


def test_a_new_contact_is_queued_for_a_vendor_that_asks_for_them(sandbox, hooks, work, configure):
    configure_everything(configure, sandbox)
    hooks.subscribe("object.creation")
    contact_id = sandbox.hubspot.crm.add_contact("ada@larkfield-freight.com")

    sandbox.settle()
    work(DISPATCH)

    assert [job.contact_id for job in Job.objects.all()] == [contact_id]


def test_a_bulk_edit_of_a_trigger_property_warns_in_slack(sandbox, hooks, work):
    sandbox.hubspot.workflows.add(send_email(), name="Welcome", trigger="lifecyclestage")
    work("sentinel.sync_workflows")
    change = {"propertyName": "lifecyclestage", "changeSource": "IMPORT"}

    hooks.send([hooks.event("object.propertyChange", str(n), **change) for n in range(1, 1201)])
    work(DISPATCH, "core.deliver_alerts")

    [warning] = [text for text in sandbox.slack.texts if "Early warning" in text]
    assert all(word in warning for word in ("lifecyclestage", "IMPORT", "Welcome"))


def test_a_poisonous_event_stalls_no_other_alerts_and_is_never_dropped(hooks, work, monkeypatch):
    poison, seen = {"13"}, []

    def enrich(*, contact_ids, now):
        if poison & set(contact_ids):
            raise ValueError("poison")
        seen.extend(contact_ids)

    monkeypatch.setattr(dispatch, "contacts_created", enrich)
    hooks.send([hooks.event("object.creation", str(n)) for n in range(1, 51)] + [merge(hooks, "1", "2")])

    with time_machine.travel(timezone.now()) as clock:
        work(DISPATCH)
        assert (len(seen), contacts.current_ids(["1"])) == (49, {"1": "2"})

        for _ in range(alerts.FAILURES_BEFORE_ALERT):
            clock.shift(timedelta(hours=1))
            work(DISPATCH, "core.check_alerts")
        assert "creation in HubSpot could not be handled" in Alert.objects.get(cleared_at=None).title

        poison.clear()
        clock.shift(timedelta(hours=1))
        work(DISPATCH, "core.check_alerts")

    assert (len(set(seen)), len(seen), waiting().count()) == (50, 50, 0)
    assert not Alert.objects.filter(cleared_at=None)


def test_an_idle_sweep_is_one_query(db, django_assert_num_queries):
    with django_assert_num_queries(1):
        tasks.dispatch_events()
