"""How soon the sentinel reacts to a runaway workflow, by the sandbox's own logs."""

import time
from collections.abc import Iterator

from benchmarks import rig
from benchmarks.results import Row, duration, expect
from rehearsal.scenarios import BlowOut, EventImport, LeadBurst
from rehearsal.stage import apply_tables, configure
from runtime.waiting import wait_until
from sandbox.hubspot import send_email
from sentinel.models import SentinelPolicy, WatchedWorkflow

BURST = 50_000
# Far more than either can finish while the burst lasts.
LEADS = 20_000
REGISTRANTS = 200_000
ALERT_TARGET_SECONDS = 2
POLL_GRACE_SECONDS = 5


def with_a_gate(scale: rig.Scale) -> Iterator[Row]:
    with rig.fresh_sandbox() as sandbox:
        blow_out, leads, event = BlowOut(sandbox), LeadBurst(sandbox), EventImport(sandbox)
        configure([blow_out, leads, event])
        with rig.product(sandbox):
            leads.feed(scale(LEADS))
            event.feed(scale(REGISTRANTS))
            wait_until(lambda: sandbox.vendor.purchases and sandbox.events.requests, timeout=rig.PATIENCE)
            blow_out.feed(scale(BURST))
            wait_until(lambda: not blow_out.left(), every=0.5, timeout=rig.PATIENCE, what="the burst")
            expect("Both backlogs are still running", bool(leads.left() and event.left()), True)
        sent = len(blow_out.emails_of(blow_out.workflow))
        holds = [each.blocked_at for each in blow_out.executions if each.blocked_at]
        expect("Emails", sent, blow_out.threshold.count)
        expect("Contacts held", len(holds), scale(BURST) - sent)
        expect("Alerts", len(blow_out.alerts), 1)
        delay = blow_out.alerts[0].at - min(holds)
    yield Row(
        f"First hold to Slack, in a burst of {scale(BURST):,} beside an import and an enrichment backlog",
        f"{duration(delay)}, {sent} emails",
        target=f"{ALERT_TARGET_SECONDS} s, none past the threshold",
        is_met=delay <= ALERT_TARGET_SECONDS,
    )


def without_a_gate(scale: rig.Scale) -> Iterator[Row]:
    """The worst case: the burst comes just after a poll."""
    with rig.fresh_sandbox() as sandbox:
        hubspot = sandbox.hubspot
        workflow = hubspot.workflows.add(send_email())
        apply_tables(workflow=[{"id": workflow.id, "on_breach": "turn_off"}])
        allowed = SentinelPolicy.load().poll_interval.total_seconds() + POLL_GRACE_SECONDS
        with rig.product(sandbox):
            wait_until(WatchedWorkflow.objects.exclude(polled_at=None).exists, what="a first poll")
            began = time.time()
            workflow.enrolled += scale(BURST)
            wait_until(lambda: sandbox.slack.messages and not workflow.is_enabled, timeout=rig.PATIENCE)
        moments = {"Slack": sandbox.slack.messages[0].at, "turned off": hubspot.calls(method="PUT")[0].at}
    for outcome, at in moments.items():
        work = f"Burst to {outcome}, without a gate, polling every minute"
        yield Row(work, duration(at - began), target=f"{allowed:.0f} s", is_met=at - began <= allowed)
