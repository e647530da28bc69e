"""What was paid for is collected, whatever went wrong between the submit and the result."""

import math

import pytest
from django.utils import timezone

from enrichment.models import Job, State
from enrichment.services import claims, settling
from sandbox import faults
from tests.enrichment.helpers import call_and_stall, call_vendors, credits_spent, drain

CALLBACKS_ONLY = {"poll": {}}


def test_callback_is_used_after_a_poll_was_refused(sandbox, add_vendor, crm, lead, ask, later):
    add_vendor()
    sandbox.vendor.processing_time = 60
    sandbox.vendor.fail(faults.answer(404), method="GET")
    ask(lead)
    for _ in range(3):
        drain(sandbox)
        later(seconds=31)
    assert crm.contact(lead)["enrichment_status"] == "complete"


def test_resend_that_finds_the_first_submit_still_running_goes_again(
    sandbox, add_vendor, crm, lead, ask, later
):
    add_vendor(mode="poll")
    ask(lead)
    for fault in (faults.time_out(after_effect=True), faults.answer(409), None, None):
        if fault:
            sandbox.vendor.fail(fault)
        drain(sandbox)
        later(seconds=31)
    assert crm.contact(lead)["enrichment_status"] == "complete" and len(sandbox.vendor.purchases) == 1


def test_callback_for_a_submit_that_got_a_500_prevents_a_second_purchase(
    sandbox, add_vendor, crm, lead, ask, later
):
    add_vendor("fullenrich")
    sandbox.fullenrich.fail(faults.server_error(after_effect=True))
    ask(lead)
    for _ in range(2):
        drain(sandbox)
        later(seconds=31)
    assert len(sandbox.fullenrich.purchases) == credits_spent() == 1
    assert crm.contact(lead)["enrichment_status"] == "complete"


def test_one_failed_poll_after_a_long_pause_does_not_end_the_job(sandbox, add_vendor, crm, lead, ask, later):
    add_vendor(mode="poll", deadline="1h")
    sandbox.vendor.fail(faults.server_error(), method="GET")
    ask(lead)
    for _ in range(3):
        drain(sandbox)
        later(hours=2)
    assert crm.contact(lead)["enrichment_status"] == "complete"


def test_progress_report_that_overtakes_the_submit_keeps_the_deadline(sandbox, add_vendor, lead, ask, client):
    vendor = add_vendor(**CALLBACKS_ONLY)
    sandbox.vendor.processing_time = math.inf
    ask(lead)
    call, answer = call_and_stall(vendor)
    report = {"id": answer.body["id"], "status": "pending"}
    client.post(f"/vendors/callback/{call.job.callback_token}", report, content_type="application/json")
    settling.settle(vendor=vendor, answers=[(call, answer)], now=timezone.now())
    call_vendors()
    assert Job.objects.get().state == State.LISTENING


def test_vendor_that_gives_no_job_id_is_sent_the_job_once(sandbox, add_vendor, crm, lead, ask, later):
    add_vendor(**CALLBACKS_ONLY, job_id="", callback={"events": "[@]"})
    sandbox.vendor.processing_time = 60
    ask(lead)
    for _ in range(3):
        drain(sandbox)
        assert not Job.objects.get().problem
        later(seconds=31)
    assert len(sandbox.vendor.requests) == 1 and crm.contact(lead)["enrichment_status"] == "complete"


def test_answers_in_flight_outlast_an_error_in_the_driver(sandbox, add_vendor, crm, lead, ask, monkeypatch):
    add_vendor("pdl")
    sandbox.pdl.latency = 0.3
    sandbox.pdl.on_request = lambda _: monkeypatch.setattr(claims, "claim", lambda **_: 1 / 0)
    ask(lead)
    with pytest.raises(ZeroDivisionError):
        call_vendors()
    assert Job.objects.get().state == State.WRITING
