"""Where HubSpot's documentation is silent, Spillway copes with the less convenient possibility."""

from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from rehearsal.scenarios import LeadBurst
from rehearsal.stage import configure
from sandbox.hubspot import gate, send_email
from tests.enrichment.helpers import call_vendors, drain
from throttling.models import Gate
from throttling.services.gates import hold_everything, resume_everything


@pytest.fixture
def hold(sandbox):
    """Enrolls contacts while everything is held."""

    def enroll(count):
        hubspot = sandbox.hubspot
        Gate.objects.create(key="nurture")
        hold_everything()
        workflow = hubspot.workflows.add(gate("nurture"), send_email())
        return hubspot.engine.enroll(workflow, hubspot.crm.add_contacts(count))

    return enroll


def later(**span):
    return time_machine.travel(timezone.now() + timedelta(**span))


def test_a_smaller_limit_on_completion_batches_strands_nobody(sandbox, hold, work):
    sandbox.hubspot.completions.batch_limit = 5
    hold(30)
    resume_everything()

    with later(seconds=5):
        work("throttling.release_holds")

    assert len(sandbox.hubspot.mail.sent) == 30


@pytest.mark.parametrize("outputs_survive", [True, False])
def test_a_block_that_hubspot_ends_early_sends_no_email(sandbox, hold, outputs_survive):
    sandbox.hubspot.engine.longest_block = timedelta(weeks=1)
    sandbox.hubspot.engine.block_outputs_survive_expiry = outputs_survive
    [enrollment] = hold(1)

    with later(days=8):
        sandbox.settle()

    assert enrollment.executions[0].state == "expired"
    assert sandbox.hubspot.mail.sent == []


def test_a_result_reaches_a_merged_contact_where_updates_do_not_follow_merges(sandbox):
    crm, leads = sandbox.hubspot.crm, LeadBurst(sandbox)
    sandbox.hubspot.objects.updates_follow_merges = False
    sandbox.vendor.processing_time = 0
    configure([leads])
    leads.feed(1)
    call_vendors()

    survivor = crm.merge(crm.add_contact("other@larkfield-freight.com"), leads.enrollments[0].object_id)
    drain(sandbox)

    assert crm.contact(survivor)["company"] == "Larkfield"
