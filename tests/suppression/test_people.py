import io

from django.utils import timezone

from console import merges
from portal import contacts
from portal.contacts import Person
from suppression import people
from suppression.models import SuppressionEntry, SuppressionImport
from suppression.rules.files.layout import Options
from suppression.services import imports
from tests.suppression.conftest import SYNC
from tests.suppression.files import ADA, BEN, CY


def test_a_merged_contact_keeps_the_suppression_of_either_record(sandbox, work, why):
    crm = sandbox.hubspot.crm
    ada, ben = crm.add_contact(ADA), crm.add_contact(BEN)
    sandbox.hubspot.mail.unsubscribe(BEN)
    sandbox.hubspot.webhooks.subscribe("contact.merge")

    merged = crm.merge(ada, ben, new_id=True)
    sandbox.settle()
    work("console.dispatch_events", SYNC, "suppression.read_merges")
    answer = sandbox.post("/api/gate", gate="nurture", contact_id=merged, email=ADA)
    assert answer.json["reason"] == "suppressed"

    people.merge(old_ids=[merged], new_id="901", now=timezone.now())

    assert (why(ADA, contact_id="901"), why(CY, contact_id="902")) == ("unsubscribed", None)
    assert {use.email for use in people.address_uses(person=Person(frozenset({"901"})))} == {ADA, BEN}


def test_a_merge_links_the_addresses_seen_at_gates_before_hubspot_is_asked(sandbox, suppress, why):
    suppress(BEN)
    sandbox.post("/api/gate", gate="nurture", contact_id="2", email=BEN)

    merges.merge(old_ids=["1", "2"], new_id="3", now=timezone.now())

    assert why(ADA, contact_id="3") == "manual"


def test_the_timeline_shows_when_a_suppression_began_and_ended(sandbox, work):
    sandbox.hubspot.mail.unsubscribe(ADA, at=1_700_000_000)
    sandbox.hubspot.mail.resubscribe(ADA)
    work(SYNC)

    lines = people.timeline(person=Person(emails=frozenset({ADA})))

    assert [line.title for line in lines] == ["Suppressed: unsubscribed", "Suppression ended: unsubscribed"]


def test_an_erased_person_stays_suppressed_and_no_file_or_event_brings_them_back(
    sandbox, work, suppress, why
):
    suppress(f"Email\n{ADA}\n{ADA} (left)\n")
    file = io.BytesIO(f"{ADA}\n{BEN}".encode())
    waiting = imports.read_now(name="waiting.csv", file=file, options=Options(), by="", now=timezone.now())
    ada = Person(emails=frozenset({ADA}))

    people.erase(person=ada, now=timezone.now())
    contacts.erase(person=ada, now=timezone.now())
    assert waiting.staged.get().addresses == [BEN]
    imports.confirm(list_import=waiting, now=timezone.now())
    sandbox.hubspot.mail.unsubscribe(ADA)
    suppress(f"{ADA}\n{CY}")
    work(imports.TASK, SYNC)

    assert why(ADA) == "erased"
    assert {entry.address for entry in SuppressionEntry.objects.all()} == {BEN, CY}
    assert ADA not in str(list(SuppressionImport.objects.values()))
