import re
from datetime import timedelta
from itertools import pairwise
from urllib.parse import urlencode

import pytest
import time_machine
from django.utils import timezone

from console import erasure
from portal.contacts import Person
from portal.mentions import Mentions
from tests.console import data
from tests.console.factories import AlertFactory
from tests.enrichment.helpers import call_vendors, drain
from tests.harness.dump import tables_that_mention

READ_HUBSPOT = ("suppression.sync", "suppression.read_merges", "throttling.read_sends")
EMAIL, OLD_EMAIL = "erase.me@larkfield-freight.com", "formerly@larkfield-freight.com"
NEW_EMAIL = "renamed@larkfield-freight.com"
SURNAME = "Quenneville"


@pytest.fixture
def person(sandbox, configure, work, administrator):
    """The ids of someone who was mailed, enriched, imported, suppressed, merged and written about."""
    hubspot = sandbox.hubspot
    data.configure_everything(configure, sandbox, caps="2/1h")
    ids = [hubspot.crm.add_contact(email) for email in (EMAIL, OLD_EMAIL)]
    bystander = hubspot.crm.add_contact(f"x{EMAIL}")
    data.blow_out(sandbox, [ids[1], bystander, ids[0]])  # The cap holds the last.
    data.enrich_contacts(sandbox, ids[:1])
    sandbox.post("/api/enrich", contact_id=ids[1], email=OLD_EMAIL, vendor="acme", execution_id=f"e-{ids[1]}")
    sandbox.post(
        "/api/gate", contact_id=ids[1], email=OLD_EMAIL, gate="newsletter", execution_id=f"g-{ids[1]}"
    )
    sandbox.vendor.callbacks = "late"
    call_vendors()
    sandbox.events.fill(2, key="1042")
    sandbox.events.rows.edit(0, email=EMAIL, first_name=SURNAME)
    data.import_registrants(work)
    hubspot.mail.bounce(OLD_EMAIL)
    work(*READ_HUBSPOT)
    data.upload_list(administrator, work, [EMAIL, f"{EMAIL} oops@"])
    suppress = "/admin/suppression/suppressionentry/suppress/"
    data.post_operation(administrator, suppress, addresses=OLD_EMAIL, reason=f"{EMAIL.upper()} asked")
    AlertFactory(title=f"Contact {ids[0]} is stuck", link=f"/admin/lookup/?q={EMAIL}")
    hubspot.webhooks.subscribe("object.merge")
    ids.append(hubspot.crm.merge(*ids, new_id=True))
    sandbox.settle()
    return ids


def delete_in_hubspot(sandbox, work, administrator, ids):
    hooks = sandbox.hubspot.webhooks
    hooks.send([hooks.event("contact.privacyDeletion", ids[-1])])
    work("console.dispatch_events")


def erase_in_the_console(sandbox, work, administrator, ids):
    data.post_operation(administrator, f"/admin/lookup/erase/?q={EMAIL}", reason=f"Request from {EMAIL}")


@pytest.mark.parametrize("erase", [delete_in_hubspot, erase_in_the_console])
def test_an_erased_person_is_in_no_table_and_nothing_brings_them_back(
    erase, person, sandbox, work, administrator
):
    hubspot = sandbox.hubspot
    traces = [*person, OLD_EMAIL, SURNAME, *(f"{before}{EMAIL}" for before in ',"( ={')]
    assert len(tables_that_mention(*traces)) >= 10
    emails_before = len(hubspot.mail.sent)

    erase(sandbox, work, administrator, person)

    assert tables_that_mention(*traces) == set()
    assert "throttling_arrival" in tables_that_mention(f"x{EMAIL}")

    with time_machine.travel(timezone.now() + timedelta(hours=2)):
        sandbox.vendor.finish_jobs()
        sandbox.events.rows.edit(0, first_name=f"{SURNAME} again")
        hubspot.mail.unsubscribe(EMAIL)
        merged = {"primaryObjectId": int(person[0]), "mergedObjectIds": [int(person[1])]}
        hooks = hubspot.webhooks
        hooks.send(
            [hooks.event("object.creation", person[0]), hooks.event("object.merge", person[2], **merged)]
        )
        answer = sandbox.post("/api/gate", contact_id="77", email=EMAIL.upper(), gate="newsletter").json
        sandbox.post("/api/enrich", contact_id=person[0], email=EMAIL, vendor="acme")
        data.import_registrants(work)
        work("console.dispatch_events", *READ_HUBSPOT, "throttling.release_holds")
        drain(sandbox)

    assert tables_that_mention(*traces) == set()
    assert (answer["proceed"], answer["reason"]) == ("false", "suppressed")
    assert (hubspot.engine.states["blocked"], len(hubspot.mail.sent)) == (0, emails_before)
    assert "This person was erased" in administrator.get(f"/admin/lookup/?q={OLD_EMAIL}").text
    assert "Erased a person" in administrator.get("/admin/auditlog/logentry/").text


def test_erasure_in_the_console_covers_an_address_that_only_hubspot_links(sandbox, work, administrator):
    crm = sandbox.hubspot.crm
    crm.merge(crm.add_contact(EMAIL), crm.add_contact(OLD_EMAIL))
    sandbox.hubspot.mail.unsubscribe(OLD_EMAIL)
    work(*READ_HUBSPOT)
    assert tables_that_mention(OLD_EMAIL)

    erase_in_the_console(sandbox, work, administrator, [])

    assert tables_that_mention(OLD_EMAIL) == set()


def test_erasure_in_the_console_covers_an_address_changed_since_the_last_gate(sandbox, work, administrator):
    contact_id = sandbox.hubspot.crm.add_contact(EMAIL)
    sandbox.post("/api/gate", contact_id=contact_id, email=EMAIL, gate="nurture")
    sandbox.hubspot.crm.edit(contact_id, email=NEW_EMAIL)
    sandbox.hubspot.mail.unsubscribe(NEW_EMAIL)
    work(*READ_HUBSPOT)
    assert tables_that_mention(NEW_EMAIL)

    erase_in_the_console(sandbox, work, administrator, [])

    assert tables_that_mention(NEW_EMAIL) == set()


def test_all_that_the_page_listed_is_erased_even_if_hubspot_then_fails(sandbox, work, administrator):
    crm, path = sandbox.hubspot.crm, f"/admin/lookup/erase/?q={EMAIL}"
    crm.merge(crm.add_contact(EMAIL), crm.add_contact(OLD_EMAIL))
    sandbox.hubspot.mail.unsubscribe(OLD_EMAIL)
    work(*READ_HUBSPOT)
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', administrator.get(path).text)

    with sandbox.hubspot.outage():
        administrator.post(
            path, urlencode([*hidden, ("reason", "Asked")]), "application/x-www-form-urlencoded"
        )

    assert tables_that_mention(OLD_EMAIL) == set()


def test_erasure_follows_a_chain_of_merges_that_are_not_handled_yet(sandbox, work):
    hooks, ids = sandbox.hubspot.webhooks, [120000000071, 120000000072, 120000000073]
    sandbox.post("/api/gate", contact_id=ids[0], email=OLD_EMAIL, gate="nurture")
    for old, new in pairwise(ids):
        hooks.send([hooks.event("object.merge", str(new), primaryObjectId=new, mergedObjectIds=[old])])

    erasure.erase(person=Person(frozenset({str(ids[-1])})), now=timezone.now())
    work("console.dispatch_events")

    assert tables_that_mention(OLD_EMAIL, *ids) == set()


def test_an_id_in_the_note_on_anothers_suppression_is_blanked(sandbox, administrator):
    suppress = "/admin/suppression/suppressionentry/suppress/"
    data.post_operation(administrator, suppress, addresses="al@example.com", reason="See 120000000077")

    erasure.erase(person=Person(frozenset({"120000000077"}), frozenset({EMAIL})), now=timezone.now())

    assert tables_that_mention("120000000077") == set()


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Ask Al@x.co.", "Ask [erased]."),
        ("val@x.co, al@x.com, al@x.co.uk", "val@x.co, al@x.com, al@x.co.uk"),
        ("?q=al%40x.co", "?q=[erased]"),
        ("500/1h for contact 500", "500/1h for contact [erased]"),
        ("120000000001 and 1200000000012", "[erased] and 1200000000012"),
    ],
)
def test_only_mentions_of_this_person_are_blanked(text, left):
    person = Person(frozenset({"500", "120000000001"}), frozenset({"al@x.co"}))

    assert Mentions(person).blank(text) == left
