"""Each kind of alert ends with its trouble, and comes back with it."""

from datetime import timedelta

import pytest
from django.utils import timezone

from console import overview
from core.models import Alert
from sandbox import faults
from sandbox.hubspot import custom_code, send_email
from sentinel.models import Incident, WatchedWorkflow
from sentinel.services import incidents, turning_off
from sentinel.services.counting import count_calls
from tests.sentinel.factories import WatchedWorkflowFactory

pytestmark = pytest.mark.usefixtures("sandbox", "clock")


@pytest.fixture
def told(work, slack):
    """After the minute's check: how many of the sentinel's alerts are open, and how many reached Slack."""

    def count():
        work("core.check_alerts")
        slack()
        ours = Alert.objects.filter(kind__startswith="sentinel.")
        titles = tuple(f"*{alert.title[:17]}" for alert in ours)
        return ours.open().count(), sum(text.startswith(titles) for text in slack())

    return count


@pytest.fixture
def flow(sandbox, sync):
    flow = sandbox.hubspot.workflows.add(custom_code("return 1"), send_email())
    sync()
    return flow


@pytest.fixture
def turn_off(flow, work):
    def run():
        turning_off.request(workflow=WatchedWorkflow.objects.get(), by="operator", now=timezone.now())
        work("sentinel.turn_off")

    return run


def dismiss():
    Alert.objects.clear()


def incident_lines():
    return [notice for notice in overview.notices(now=timezone.now()) if "Welcome" in notice.title]


def test_incident_is_told_once_and_shown_once_until_it_is_closed(arrive, told):
    WatchedWorkflowFactory(id="7", name="Welcome")
    arrive(201)
    [opened] = incident_lines()
    assert (told(), incident_lines(), opened.level) == ((1, 1), [opened], "danger")

    incidents.acknowledge(incident=Incident.objects.get(), by="operator", now=timezone.now())
    [acknowledged] = incident_lines()
    assert (told(), acknowledged.level) == ((1, 1), "warning")
    assert acknowledged.detail.endswith("has been acknowledged.")

    dismiss()
    assert told() == (1, 2)
    incidents.close(incident=Incident.objects.get(), by="operator", now=timezone.now())
    assert (incident_lines(), told()) == ([], (0, 2))


def test_alert_keeps_the_words_of_the_latest_breach_whatever_is_set_since(arrive, clock, told):
    WatchedWorkflowFactory(id="7", name="Welcome", on_breach="alert")
    arrive(201)
    clock.shift(timedelta(hours=1))
    WatchedWorkflow.objects.update(threshold="9/1m")
    arrive(10)
    [again] = incident_lines()

    WatchedWorkflow.objects.update(threshold="5000/1h", on_breach="hold")

    assert (told(), incident_lines()) == ((1, 2), [again])
    assert again.title.startswith("Threshold crossed again, more than 9 enrollments")


def test_dismissed_burst_that_goes_on_alerts_again(work, clock, told):
    for alerts in (1, 2):
        dismiss()
        work("sentinel.clear_bursts")
        count_calls(kind="import", workflow_ids=["7"] * 201, now=timezone.now())
        assert told() == (1, alerts)

    clock.shift(timedelta(minutes=6))
    work("sentinel.clear_bursts")
    assert told() == (0, 2)


def test_failed_turn_off_alerts_until_the_workflow_is_seen_off(sandbox, flow, turn_off, sync, told):
    sandbox.hubspot.fail(faults.answer(400), method="PUT", times=9)
    turn_off()
    sync()
    assert told() == (1, 1)
    dismiss()
    assert told() == (1, 2)

    for is_enabled in (False, True):
        flow.edit(isEnabled=is_enabled)
        sync()
        assert told() == (0, 2)

    for alerts in (3, 4):
        turn_off()
        assert told() == (1, alerts)

    WatchedWorkflow.objects.update(is_enabled=False)  # As if no reading had caught it while it was on.
    flow.edit(isEnabled=False)
    sync()
    assert told() == (0, 4)


def test_altered_settings_alert_until_it_is_on_again_or_days_pass(sandbox, flow, turn_off, sync, clock, told):
    actions = flow.flow["actions"]
    sandbox.hubspot.workflows.lost_by_put = {"sourceCode"}
    turn_off()
    sync()
    assert told() == (1, 1)

    flow.edit(isEnabled=True, actions=actions)
    sync()
    assert told() == (0, 1)

    turn_off()
    assert told() == (1, 2)
    clock.shift(timedelta(days=9))
    assert told() == (0, 2)


def test_each_workflow_that_becomes_unknown_is_told_of(sandbox, flow, sync, work, clock, told):
    def told_after_a_quarter_hour():
        for _ in range(3):
            work("sentinel.poll_totals")
            clock.shift(timedelta(minutes=5))
        return told()

    later = sandbox.hubspot.workflows.add(send_email())
    sync()
    flow.reports_counts = False
    assert told_after_a_quarter_hour() == (1, 1)
    later.reports_counts = False
    assert told_after_a_quarter_hour() == (2, 2)
    dismiss()
    assert told() == (2, 4)

    flow.reports_counts = later.reports_counts = True
    assert told_after_a_quarter_hour() == (0, 4)


def test_dismissed_failure_to_read_workflows_alerts_again(sandbox, sync, clock, told):
    with sandbox.hubspot.outage():
        for alerts in (0, 1, 2):
            dismiss()
            sync()
            assert told() == (min(alerts, 1), alerts)
            clock.shift(timedelta(minutes=11))
    sync()

    assert told() == (0, 2)


@pytest.mark.parametrize("task", ["sentinel.turn_off", "sentinel.clear_bursts", "sentinel.poll_totals"])
def test_idle_sweep_is_one_query(work, task, django_assert_num_queries):
    work(task)

    with django_assert_num_queries(1):
        work(task)
