from django.utils import timezone

from enrichment.models import Job
from enrichment.services import replay
from tests.enrichment.helpers import drain, write


def test_cancelled_replay_leaves_the_contact_enriched(sandbox, add_vendor, crm, lead, ask, later):
    add_vendor()
    first = ask(lead)["enrichment_request_id"]
    drain(sandbox)
    replay.buy_again(jobs=Job.objects.all(), seen_at=timezone.now(), now=timezone.now())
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
    replay.write_again(jobs=Job.objects.all(), seen_at=timezone.now(), now=timezone.now())
    drain(sandbox)
    ask(lead)
    drain(sandbox)
    assert len(sandbox.vendor.purchases) == 2
