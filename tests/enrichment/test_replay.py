import pytest
from django.utils import timezone

from core.admin.operations import CHANGED
from enrichment.models import Job, Vendor
from enrichment.services import replay
from tests.enrichment.helpers import drain, write
from tests.harness.pages import OpenForm

JOBS = "/admin/enrichment/job/"


def test_cancelled_replay_leaves_the_contact_enriched(sandbox, add_vendor, crm, lead, ask, later):
    add_vendor()
    first = ask(lead)["enrichment_request_id"]
    drain(sandbox)
    replay.buy_again(jobs=Job.objects.all(), now=timezone.now())
    later(seconds=11)
    write()
    replay.cancel(jobs=Job.objects.all(), now=timezone.now())
    ask(lead)
    drain(sandbox)

    contact = crm.contact(lead)
    assert len(sandbox.vendor.purchases) == 1
    assert (contact["enrichment_status"], contact["enrichment_request_id"]) == ("complete", first)


def test_writing_a_result_again_does_not_put_off_its_refresh(sandbox, add_vendor, lead, ask, later):
    add_vendor(refresh_after="30 days")
    ask(lead)
    drain(sandbox)
    later(days=31)
    replay.write_again(jobs=Job.objects.all(), now=timezone.now())
    drain(sandbox)
    ask(lead)
    drain(sandbox)
    assert len(sandbox.vendor.purchases) == 2


@pytest.fixture
def operator(client_as):
    return client_as("Operator")


def test_a_stale_purchase_leaves_the_job_that_was_written_again_since(
    sandbox, add_vendor, operator, crm, ask
):
    add_vendor()
    for contact_id in crm.add_contacts(3):
        ask(contact_id)
    drain(sandbox)
    ask(crm.add_contact("running@larkfield-freight.com"))
    first = Job.objects.earliest("pk")
    on_list = OpenForm.of_action(operator, JOBS, "buy_again")
    on_its_page = OpenForm.at(operator, f"{JOBS}{first.pk}/buy_again/")
    OpenForm.at(operator, f"{JOBS}{first.pk}/write_again/").submit()
    drain(sandbox)

    refused, done = on_its_page.submit(), on_list.submit()
    drain(sandbox)

    assert "3 jobs will be bought again" in on_list.text and "does not apply to them: 1." in on_list.text
    assert CHANGED in refused.text
    assert "2 jobs queued again. 2 had changed since the preview" in done.text
    assert len(sandbox.vendor.purchases) == 4 + 2


def test_nothing_is_bought_at_a_price_that_the_preview_did_not_show(sandbox, add_vendor, operator, lead, ask):
    vendor = add_vendor()
    ask(lead)
    drain(sandbox)
    list_id = sandbox.hubspot.lists.add("Leads", sandbox.hubspot.crm.add_contacts(2)).id
    replay_page = OpenForm.of_action(operator, JOBS, "buy_again")
    backfill_page = OpenForm.at(operator, "/admin/enrichment/backfill/choose_list/").submit(list_id=list_id)
    Vendor.objects.filter(pk=vendor.pk).update(credits_per_job=50)

    assert "so nothing was done" in replay_page.submit().text
    assert CHANGED in backfill_page.submit().text
    drain(sandbox)
    assert len(sandbox.vendor.purchases) == 1
