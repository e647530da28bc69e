from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from core.models import Alert
from portal.client import Api, HubSpot, Lane, Rejected, Unavailable, Withdrawn
from sandbox import faults
from sandbox.hubspot import send_email, versions

FLOWS = Api.FLOWS.path("flows")
ANSWERS = {
    "404": faults.answer(404),
    "410": faults.answer(410),
    "404 page": faults.html(404),
    "403": faults.answer(403, {"message": "This API has been sunset"}),
}


@pytest.fixture
def hubspot(sandbox):
    return HubSpot(Lane.SAFETY)


@pytest.fixture(params=ANSWERS)
def answer(request):
    return ANSWERS[request.param].reply


@pytest.fixture
def flow(sandbox):
    return sandbox.hubspot.workflows.add(send_email())


@pytest.mark.parametrize("successor", [versions.WORKFLOWS_BETA, "/automation/v4/2027-03-beta"])
def test_a_call_moves_to_the_successor_that_the_account_offers(sandbox, hubspot, flow, answer, successor):
    sandbox.hubspot.versions.withdraw(versions.WORKFLOWS, answer=answer, successor=successor)

    assert hubspot.get(Api.FLOWS.path("flows", flow.id))["id"] == flow.id
    calls = len(sandbox.hubspot.requests)
    HubSpot(Lane.BULK).get(FLOWS)

    assert [call.path for call in sandbox.hubspot.requests[calls:]] == [f"{successor}/flows"]
    assert not Alert.objects.exists()


@pytest.mark.parametrize(
    ("prefix", "resource"),
    [
        (versions.WORKFLOWS, "flows/1"),
        (versions.ENROLLMENT_TOTALS, "workflows"),
        (versions.EMAIL_EVENTS, "events"),
    ],
)
def test_with_no_successor_it_alerts_once_and_stops_asking(sandbox, hubspot, answer, prefix, resource):
    sandbox.hubspot.versions.withdraw(prefix, answer=answer)

    calls = []
    for _ in range(2):
        with pytest.raises(Withdrawn) as withdrawn:
            hubspot.get(f"{prefix}/{resource}")
        calls.append(len(sandbox.hubspot.requests))

    assert (withdrawn.value.status, calls[0]) == (0, calls[1])
    assert Alert.objects.get().title.startswith("HubSpot has withdrawn its API for")


def test_a_successor_that_appears_later_is_found(sandbox, hubspot, work):
    sandbox.hubspot.versions.withdraw(versions.WORKFLOWS)
    with pytest.raises(Withdrawn):
        hubspot.get(FLOWS)
    work("portal.sync_account")

    sandbox.hubspot.versions.withdraw(versions.WORKFLOWS, successor=versions.WORKFLOWS_BETA)
    with time_machine.travel(timezone.now() + timedelta(minutes=16)):
        work("portal.sync_account")

    assert hubspot.get(FLOWS) == {"results": []}
    assert Alert.objects.get().cleared_at


def test_a_deleted_workflow_is_not_taken_for_a_withdrawal(sandbox, hubspot):
    with pytest.raises(Rejected) as rejection:
        hubspot.get(Api.FLOWS.path("flows", "77"))

    assert (rejection.value.status, Alert.objects.count()) == (404, 0)


def test_an_outage_while_looking_for_a_successor_decides_nothing(sandbox, hubspot, flow):
    sandbox.hubspot.versions.withdraw(versions.WORKFLOWS, successor=versions.WORKFLOWS_BETA)
    sandbox.hubspot.fail(faults.server_error(), path=versions.WORKFLOWS_BETA)

    with pytest.raises(Unavailable) as outage:
        hubspot.get(Api.FLOWS.path("flows", flow.id))

    assert (outage.value.status, Alert.objects.count()) == (503, 0)
    assert hubspot.get(Api.FLOWS.path("flows", flow.id))["id"] == flow.id
