from datetime import timedelta

import pytest
import time_machine

from sandbox.hubspot import delay, gate, send_email
from sandbox.hubspot.app import signature_v2, signature_v3

COMPLETE = "/automation/actions/callbacks/2026-09/complete"
PROCEED = {"hs_execution_state": "SUCCESS", "proceed": "true"}


@pytest.fixture
def clock():
    with time_machine.travel(1_798_880_400, tick=False) as traveller:
        yield traveller


def enroll(world, *steps):
    hubspot = world.hubspot
    workflow = hubspot.workflows.add(*(steps or (gate("nurture"), send_email())))
    [enrollment] = hubspot.engine.enroll(workflow, hubspot.crm.add_contacts(1))
    return enrollment


def complete(api, *callback_ids):
    inputs = [{"callbackId": each, "outputFields": PROCEED, "typedOutputs": {}} for each in callback_ids]
    return api.post(COMPLETE, json={"inputs": inputs})


def test_signatures_match_the_published_vectors():
    secret, uri = "yyyyyyyy-yyyy-yyyy-yyyy-yyyyyyyyyyyy", "https://www.example.com/webhook_uri"

    v2 = signature_v2(secret, "POST", uri, b'{"example_field":"example_value"}')
    v3 = signature_v3(secret, "POST", uri, b"{'example_field':'example_value'}", "1693657560000")

    assert v2 == "9569219f8ba981ffa6f6f16aa0f48637d35d728c7e4d93d0d52efaa512af7900"
    assert v3 == "K36dawei4A+QBNolUOqo7s91KQDWQ5MXZ/QufNYuk/Y="


@pytest.mark.parametrize(("proceed", "emails"), [("true", 1), ("false", 0), (True, 0)])
def test_the_branch_sends_only_on_the_string_true(world, app, proceed, emails):
    app.will_answer(proceed=proceed)

    enroll(world)

    assert len(world.hubspot.mail.sent) == emails


def test_a_refusal_lets_the_contact_through_a_gate_with_no_branch(world, app):
    app.will_answer(401)

    enroll(world, gate("nurture", branch=False), send_email())

    assert len(world.hubspot.mail.sent) == 1


def test_an_outage_is_retried_under_the_same_callback_id(world, app, clock):
    app.will_answer(503)
    app.will_answer(proceed="true")
    enroll(world)

    clock.shift(2)
    world.settle()

    assert app.calls[0].json["callbackId"] == app.calls[1].json["callbackId"]
    assert len(world.hubspot.mail.sent) == 1


def test_a_completion_moves_the_contact_to_its_next_gate(world, app, api):
    app.will_answer(hs_execution_state="BLOCK")
    enrollment = enroll(world, gate("first"), send_email(), gate("second"), send_email())

    assert complete(api, enrollment.executions[0].callback_id).status_code == 204
    world.settle()

    assert len(world.hubspot.mail.sent) == 1
    assert [call.json["inputFields"]["gate"] for call in app.calls] == ["first", "second"]


def test_an_expired_block_fails_open_and_its_completion_is_late(world, app, api, clock):
    app.will_answer(hs_execution_state="BLOCK", hs_expiration_duration="PT3600S")
    enrollment = enroll(world, gate("nurture", branch=False), send_email())

    clock.shift(timedelta(hours=1))
    complete(api, enrollment.executions[0].callback_id)

    assert [completion.verdict for completion in world.hubspot.completions.log] == ["late"]
    assert len(world.hubspot.mail.sent) == 1


@pytest.mark.parametrize("spares_the_rest", [False, True])
def test_one_unknown_id_can_fail_a_batch(world, app, api, spares_the_rest):
    world.hubspot.completions.refusals = {"unknown": 404}
    world.hubspot.completions.refusal_spares_the_rest = spares_the_rest
    app.will_answer(hs_execution_state="BLOCK")
    enrollment = enroll(world)

    assert complete(api, enrollment.executions[0].callback_id, "unknown").status_code == 404
    assert enrollment.is_finished == spares_the_rest


def test_turning_a_workflow_off_skips_its_sends_for_good(world, api, clock):
    enrollment = enroll(world, delay(5), send_email())
    path = f"/automation/v4/flows/{enrollment.workflow.id}"
    flow = api.get(path).json() | {"isEnabled": False}
    editable = {key: flow[key] for key in flow.keys() - {"createdAt", "updatedAt", "dataSources"}}

    statuses = [api.put(path, json=body).status_code for body in (flow, editable, editable)]
    clock.shift(timedelta(minutes=5))
    world.settle()

    assert statuses == [400, 200, 409]
    assert enrollment.is_finished
    assert world.hubspot.mail.sent == []


def test_calls_over_http_are_all_answered_and_timed(world):
    world.connect(world.url)  # Its own HubSpot will do as a server: it answers 401.
    hubspot = world.hubspot
    workflow = hubspot.workflows.add(gate("nurture"), send_email())

    hubspot.engine.enroll(workflow, hubspot.crm.add_contacts(500))
    world.settle()

    assert hubspot.engine.courier.statuses == {401: 500}
    assert len(hubspot.engine.courier.latencies) == hubspot.engine.states["failed"] == 500


def test_changes_made_together_arrive_as_one_webhook(world, app):
    world.hubspot.webhooks.subscribe("object.creation")

    world.hubspot.crm.add_contacts(101)
    world.settle()

    assert [len(call.json) for call in app.calls] == [100, 1]
