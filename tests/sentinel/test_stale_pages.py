"""An operation whose page has gone stale shows what has changed, and acts only when confirmed again."""

from datetime import timedelta

import pytest

from sandbox.hubspot import custom_code, gate, send_email, steps
from sentinel.models import Campaign, Incident, WatchedWorkflow

GATED = (gate("nurture"), send_email())
CHANGED = "changed while this page was open"


@pytest.mark.parametrize("operation", ["resolve", "false_alarm"])
def test_incident_is_not_closed_over_a_breach_that_was_not_seen(watched, enroll, minute, form, operation):
    flow = watched(*GATED, on_breach="turn_off")
    enroll(flow, 11)
    minute()
    stale = form(Incident.objects.get(), operation)
    flow.edit(isEnabled=True)
    enroll(flow, 11)
    minute()
    flow.edit(isEnabled=True)

    again = stale.submit(reason="All fixed")
    assert (CHANGED in again.text, again.values["reason"], enroll(flow, 1)) == (True, ["All fixed"], 10)

    again.submit()
    assert enroll(flow, 1) == 11


def test_false_alarm_does_not_replace_a_threshold_that_was_not_seen(watched, enroll, form):
    flow = watched(*GATED)
    enroll(flow, 11)
    stale = form(Incident.objects.get(), "false_alarm")
    form(WatchedWorkflow.objects.get()).submit(threshold="2/5m")

    assert "keep 2/5m" in stale.submit().text
    form(Incident.objects.get(), "resolve").submit()
    assert enroll(flow, 3) == 12


def test_campaign_is_neither_announced_twice_nor_ended_unseen(watched, enroll, form, clock):
    flow = watched(*GATED)
    workflow, launch = WatchedWorkflow.objects.get(), {"name": "Launch", "limit": "11/5m", "lasts": "2h"}
    announcing = form(workflow, "announce_campaign")
    announcing.submit(**launch)
    assert (CHANGED in announcing.submit(**launch).text, Campaign.objects.count()) == (True, 1)

    ending = form(workflow, "end_campaigns")
    form(workflow, "announce_campaign").submit(name="Webinar", limit="12/5m", lasts="2h")
    clock.shift(timedelta(seconds=1))

    assert "Webinar" in ending.submit().text
    assert enroll(flow, 12) == 12


@pytest.mark.parametrize("meanwhile", ["custom code was added", "it was mended and turned on again"])
def test_workflow_is_not_turned_off_on_an_old_warning(watched, form, minute, meanwhile):
    flow = watched(send_email())
    stale = form(WatchedWorkflow.objects.get(), "turn_off")
    if meanwhile == "custom code was added":
        flow.edit(actions=steps.chain([custom_code("return 1"), send_email()]))
    else:
        form(WatchedWorkflow.objects.get(), "turn_off").submit()
        minute()
        flow.edit(isEnabled=True)
    minute()

    again = stale.submit()
    minute()
    assert flow.is_enabled

    again.submit()
    minute()
    assert not flow.is_enabled
