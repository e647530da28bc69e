"""The sentinel as HubSpot meets it, judged by the emails that the sandbox sent."""

from datetime import timedelta

import pytest
from django.utils import timezone

from core.models import Heartbeat
from sandbox.hubspot import gate, send_email
from sentinel.models import Incident, WatchedWorkflow
from tests.harness import wait_until

CONFIGURATION = """
[[gate]]
key = "nurture"
caps = ["{cap}"]

[[gate]]
key = "second"

[[workflow]]
id = "1650000001"
threshold = "5/5m"
on_breach = "{on_breach}"
"""


@pytest.fixture
def burst(sandbox, configure):
    def enroll(count, *steps, cap="500/1h", on_breach="hold"):
        configure(CONFIGURATION.format(cap=cap, on_breach=on_breach))
        flow = sandbox.hubspot.workflows.add(gate("nurture"), *steps, send_email())
        sandbox.hubspot.engine.enroll(flow, sandbox.hubspot.crm.add_contacts(count))
        sandbox.settle()
        return flow

    return enroll


@pytest.fixture
def release(work, clock):
    def run():
        clock.shift(timedelta(minutes=2))
        work("throttling.release_holds")

    return run


def test_hold_does_not_wait_for_slack_and_the_alert_follows(sandbox, burst, slack, clock):
    with sandbox.slack.outage():
        burst(8)
        assert (len(sandbox.hubspot.mail.sent), sandbox.hubspot.engine.states["blocked"]) == (5, 3)
        assert slack() == []

    clock.shift(60)

    assert len(slack()) == 1


def test_second_gate_and_repeated_calls_count_nothing(sandbox, burst):
    burst(5, gate("second"))
    for execution in list(sandbox.hubspot.engine.executions.values()):
        sandbox.hubspot.engine.redeliver(execution)

    assert (len(sandbox.hubspot.mail.sent), Incident.objects.count()) == (5, 0)


def test_incident_page_gives_the_numbers_and_resolving_releases_nobody(sandbox, release, burst, client_as):
    burst(8)
    operator, incident = client_as("Operator"), Incident.objects.get()

    page = operator.get(incident.get_absolute_url()).context["page"]
    numbers = {figure.label: figure.value for figure in page["figures"]}
    assert numbers.items() >= {"Let through": 5, "Held in quarantine": 3, "Current rate": 8}.items()
    assert page["notices"][-1].url.endswith(f"?incident={incident.pk}")
    assert operator.get(page["notices"][-1].url).status_code == 200

    operator.post(f"/admin/sentinel/incident/{incident.pk}/resolve/", {"confirmed": "yes"})
    release()
    assert (Incident.objects.get().state, len(sandbox.hubspot.mail.sent)) == ("resolved", 5)


def test_holds_wait_while_their_workflow_is_off(sandbox, release, burst, sync):
    flow = burst(4, cap="2/1m")
    flow.edit(isEnabled=False)
    sync()

    release()
    assert (sandbox.hubspot.engine.states["blocked"], sandbox.hubspot.engine.skipped) == (2, [])

    flow.edit(isEnabled=True)
    sync()
    release()
    assert len(sandbox.hubspot.mail.sent) == 4


@pytest.mark.stack(beat=0)
def test_without_beat_a_runaway_is_still_held_reported_and_turned_off(sandbox, stack, burst, client_as):
    flow = burst(60, on_breach="turn_off")

    wait_until(lambda: sandbox.slack.texts and WatchedWorkflow.objects.filter(is_enabled=False).exists())
    assert 0 < len(sandbox.hubspot.mail.sent) <= 5
    assert (sandbox.hubspot.engine.states["blocked"], flow.is_enabled) == (55, False)

    for queue in ("urgent", "bulk"):  # As beat would have left them, had it died two minutes ago.
        Heartbeat.objects.update_or_create(
            name=queue, defaults={"seen_at": timezone.now() - timedelta(minutes=2)}
        )
    viewer = client_as("Viewer")
    assert viewer.get("/healthz").status_code == 503
    assert "Background work has stopped" in viewer.get("/admin/").text
