import pytest

from sandbox.hubspot import enrich
from tests.harness import wait_until

LEADS = 250


@pytest.mark.stack(workers=2)
def test_limits_hold_and_each_contact_is_paid_once_when_a_worker_is_killed_mid_call(
    stack, sandbox, add_vendor, crm
):
    vendor = sandbox.vendor
    vendor.limits, vendor.latency, vendor.callbacks = [(50, 1)], 0.1, "early"
    add_vendor(limits=["50/1s"])
    leads = crm.add_contacts(LEADS)
    sandbox.hubspot.engine.enroll(
        sandbox.hubspot.workflows.add(enrich("acme"), re_enroll=True), leads + leads[:20]
    )

    wait_until(lambda: len(vendor.purchases) > LEADS / 5)
    stack.kill("bulk-1")
    wait_until(
        lambda: all(crm.contact(each).get("enrichment_status") == "complete" for each in leads), timeout=120
    )

    assert (len(vendor.purchases), vendor.paid_twice) == (LEADS, [])
    assert vendor.peak_concurrency <= 10 and not vendor.throttled
