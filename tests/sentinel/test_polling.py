from datetime import timedelta

import pytest
from django.utils import timezone

from core.models import Alert
from portal.client import Api, HubSpot, Lane, Unavailable
from portal.models import Account
from sandbox.hubspot import gate, send_email, steps
from sentinel.models import Incident, MinuteCount, SentinelPolicy, WatchedWorkflow
from sentinel.selectors.counts import current_count
from sentinel.services import incidents
from tests.sentinel.conftest import NINE
from tests.sentinel.factories import CampaignFactory

TOTALS = "/automation/v3/workflows"


@pytest.fixture
def flow(sandbox, clock, sync):
    flow = sandbox.hubspot.workflows.add(send_email(), name="Newsletter")
    flow.enrolled = 90_000
    sync()
    return flow


@pytest.fixture
def poll(work, clock, flow):
    """A minute passes in which that many enroll. Returns the rate that the console then shows."""

    def poll(enrolled=0, *, minutes=1):
        clock.shift(timedelta(minutes=minutes))
        flow.enrolled += enrolled
        work("sentinel.poll_totals")
        return current_count(workflow_id=flow.id, window=timedelta(minutes=5), now=timezone.now())

    return poll


def test_runaway_without_a_gate_is_alerted_on_once_and_left_on(flow, poll, work, slack):
    assert [poll(), poll(150), poll(50)] == [None, 150, 200]
    assert slack() == []

    poll(1)
    poll(5000)
    work("sentinel.turn_off")

    [text] = slack()
    assert "Newsletter" in text
    assert "Nobody is held" in text
    assert flow.is_enabled
    assert sum(MinuteCount.objects.values_list("count", flat=True)) == 5201


def test_runaway_is_turned_off_if_so_configured(flow, poll, work):
    WatchedWorkflow.objects.update(on_breach="turn_off")
    poll()

    poll(201)
    work("sentinel.turn_off")

    assert not flow.is_enabled


def test_turning_a_workflow_on_for_everyone_is_caught_by_the_next_poll(flow, poll, sync):
    flow.edit(isEnabled=False)
    sync()
    poll()

    flow.edit(isEnabled=True)
    poll(50_000)

    assert Incident.objects.get().source == "poll"


def test_reset_failure_and_missing_total_are_unknown(sandbox, flow, poll):
    assert [poll(), poll(-80_000), poll()] == [None, None, 0]
    with sandbox.hubspot.outage():
        assert poll() is None
    flow.reports_counts = False
    assert poll() is None
    flow.reports_counts = True

    assert poll(600, minutes=28) == 100
    assert not Incident.objects.exists()


def test_rate_is_unknown_once_polls_stop(flow, poll):
    poll()
    poll()

    later = timezone.now() + timedelta(minutes=4)

    assert current_count(workflow_id=flow.id, window=timedelta(minutes=5), now=later) is None


def test_staying_unknown_alerts_once_for_all_and_clears(sandbox, poll, sync, slack):
    sandbox.hubspot.workflows.add(send_email(), name="Second")
    sandbox.hubspot.workflows.add(gate("nurture"), send_email(), name="Gated")
    sync()

    with sandbox.hubspot.outage(path=TOTALS):
        poll()
        poll(minutes=9)
        assert slack() == []
        poll()
        poll()
    poll()
    poll()

    [text] = slack()
    assert "Newsletter, Second." in text
    assert Alert.objects.get().cleared_at


def test_totals_are_matched_by_the_older_id_too(flow, poll):
    flow.reports_flow_id = False

    assert [poll(), poll(7)] == [None, 7]


def test_workflow_missing_from_the_list_is_found_and_polled(sandbox, poll, sync):
    hidden = sandbox.hubspot.workflows.add(send_email(), name="Sensitive")
    hidden.is_readable = False
    poll()
    sync()

    hidden.enrolled += 300
    poll()

    workflow = Incident.objects.get().workflow
    assert (workflow.name, workflow.access, workflow.is_enabled) == ("Sensitive", "unreadable", True)


def test_protected_workflow_is_polled_only_after_losing_its_gate(flow, poll, sync):
    poll()
    flow.edit(actions=steps.chain([gate("nurture"), send_email()]))
    sync()
    poll(9000)

    flow.edit(actions=steps.chain([send_email()]))
    sync()

    assert [poll(), poll(3)] == [None, 3]
    assert not Incident.objects.exists()


def test_protected_workflow_is_polled_once_it_cannot_be_audited(flow, poll, sync):
    flow.edit(actions=steps.chain([gate("nurture"), send_email()]))
    sync()
    flow.edit(actions=steps.chain([send_email()]))
    flow.is_readable = False
    sync()

    assert [poll(), poll(201)] == [None, 201]
    assert Incident.objects.get().workflow_id == flow.id


def test_workflow_whose_gate_does_not_name_it_is_polled_until_it_does(flow, poll, sync, arrive):
    coded_gate = [*steps.custom_code("axios.post('https://ops.example.com/api/gate')"), gate("nurture")[1]]
    flow.edit(actions=steps.chain([coded_gate, send_email()]))
    sync()
    WatchedWorkflow.objects.filter(is_protected=True).update(threshold="50/5m")

    assert [poll(), poll(51)] == [None, 51]
    assert Incident.objects.get().workflow_id == flow.id

    arrive(1, flow.id)
    assert poll(10) == 1


def test_second_runaway_is_acted_on_though_the_first_incident_was_never_closed(flow, poll, work, slack):
    WatchedWorkflow.objects.update(on_breach="turn_off")
    for enrolled in (0, 201, 500):
        poll(enrolled)
    work("sentinel.turn_off")
    assert (flow.is_enabled, len(slack())) == (False, 1)

    flow.edit(isEnabled=True)
    poll(5, minutes=60)
    for enrolled in (201, 500):
        poll(enrolled)
    work("sentinel.turn_off")

    assert (flow.is_enabled, len(slack()), Incident.objects.count()) == (False, 2, 1)


def test_campaign_and_closed_incident_are_not_judged_again(flow, poll):
    CampaignFactory(
        workflow=WatchedWorkflow.objects.get(), threshold="1000/5m", ends_at=NINE + timedelta(seconds=150)
    )
    for enrolled in (0, 900, 1, 1):
        poll(enrolled)
    assert not Incident.objects.exists()

    poll(300)
    incidents.close(incident=Incident.objects.get(), by="operator", now=timezone.now())
    poll(1)

    assert Incident.objects.count() == 1


@pytest.mark.parametrize(
    ("interval", "allowance", "calls"), [("1m", "100/10s", 2), ("5s", "100/10s", 24), ("5s", "20/1m", 4)]
)
def test_polls_keep_to_their_interval_and_share(
    sandbox, flow, work, clock, configure, interval, allowance, calls
):
    configure(f'[account]\npoll_interval = "{interval}"\napi_limit = "{allowance}"')

    for _ in range(24):
        clock.shift(5)
        work("sentinel.poll_totals")

    assert len(sandbox.hubspot.calls(TOTALS)) == calls


def test_imports_cannot_use_the_reserve_for_safety_calls(sandbox, flow, poll):
    Account.objects.update(api_limit="20/10s")
    imports = HubSpot(Lane.BULK, patience=0)
    with pytest.raises(Unavailable):
        for _ in range(20):
            imports.get(Api.ACCOUNT.path("details"))

    poll()

    assert len(sandbox.hubspot.calls(TOTALS, status=200)) == 1
    assert SentinelPolicy.load().polled_at
