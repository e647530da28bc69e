"""HubSpot's webhooks during a bulk edit: full requests, as many at once as HubSpot sends."""

from collections.abc import Iterator

from benchmarks import rig
from benchmarks.results import Row, duration, expect
from runtime.waiting import wait_until
from sandbox.hubspot import send_email
from sandbox.hubspot.webhooks import BATCH_SIZE
from sentinel.selectors.workflows import workflows_at_risk

EVENTS = 100_000
PROPERTY = "lifecyclestage"


def latency(scale: rig.Scale) -> Iterator[Row]:
    with rig.fresh_sandbox() as sandbox:
        webhooks = sandbox.hubspot.webhooks
        sandbox.hubspot.workflows.add(send_email(), trigger=PROPERTY)
        change = {"propertyName": PROPERTY, "propertyValue": "lead", "changeSource": "CRM_UI_BULK_ACTION"}
        with rig.product(sandbox):
            rig.run_task("sentinel.sync_workflows")
            wait_until(lambda: workflows_at_risk(properties=[PROPERTY]), what="the workflow's discovery")
            events = [
                webhooks.event("contact.propertyChange", str(n), **change) for n in range(scale(EVENTS))
            ]
            with rig.timed() as watch:
                webhooks.send(events)
                sandbox.settle(rig.PATIENCE)
            wait_until(
                lambda: any(PROPERTY in text for text in sandbox.slack.texts), what="the early warning"
            )
        expect(
            "Events accepted", (len(webhooks.delivered), set(webhooks.courier.statuses)), (len(events), {200})
        )
        p99 = webhooks.courier.percentile(0.99)
        yield Row(
            f"{len(events):,} events, {BATCH_SIZE} a request, {webhooks.courier.connections} in flight",
            f"p99 {duration(p99)}, {len(events) / watch.seconds:,.0f} events/s",
            "HubSpot gives up after 5 s",
            webhooks.courier.patience / p99,
            "p99 under 250 ms",
            is_met=p99 < 0.25,
        )
