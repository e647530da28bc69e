import pytest

from console.lookup import parse
from core.connections import http
from sandbox import faults
from tests.console import data

EMAIL = "contact0@larkfield-freight.com"


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("  Ada@Example.com\u200b ", "ada@example.com"),
        ('"Moreau, Ada" <ADA@example.com>', "ada@example.com"),
        ("mailto:ada@example.com?subject=Hi", "ada@example.com"),
        ("o'neill+x@example.com,", "o'neill+x@example.com"),
        (" 120,000,000,001 ", "120000000001"),
        ("https://app-eu1.hubspot.com/contacts/44/record/0-1/901/view/1?q=a@b.co", "901"),
        ("app.hubspot.com/contacts/44/contact/901", "901"),
    ],
)
def test_a_person_is_read_from_what_people_paste(typed, found):
    person = parse(typed, portal_id="44")

    assert person.emails | person.contact_ids == {found}


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("Ada Moreau", "whole email address"),
        ("1.2E+11", "whole email address"),
        ("https://app.hubspot.com/contacts/44/record/0-2/901", "company"),
        ("https://app.hubspot.com/contacts/45/record/0-1/901", "account 45"),
    ],
)
def test_anything_else_gets_a_message(typed, message):
    with pytest.raises(ValueError, match=message):
        parse(typed, portal_id="44")


@pytest.fixture
def look_up(administrator):
    return lambda typed: administrator.get("/admin/lookup/", {"q": typed})


def test_never_reached_allowed_and_confirmed_are_told_apart(sandbox, configure, work, look_up):
    data.configure_everything(configure, sandbox)
    contact_ids = sandbox.hubspot.crm.add_contacts(1)
    assert look_up(EMAIL).context["verdict"].startswith("Never reached a gate")

    data.blow_out(sandbox, contact_ids)
    assert "HubSpot has not confirmed" in look_up(EMAIL).context["verdict"]

    work("suppression.sync", "throttling.read_sends")
    assert "HubSpot confirmed it" in look_up(EMAIL).context["verdict"]


def test_a_merged_id_leads_to_one_timeline_of_every_feature(contact_ids, sandbox, work, look_up):
    hubspot = sandbox.hubspot
    hubspot.webhooks.subscribe("object.merge")
    registrant = hubspot.crm.contact("registrant0@harbour-events.com")["hs_object_id"]
    survivor = hubspot.crm.merge(contact_ids[1], registrant, new_id=True)
    sandbox.settle()
    work("console.dispatch_events")

    page = look_up(registrant).context

    assert (page["contact_ids"], page["suppressed"]) == ([survivor], ["Unsubscribed"])
    titles = " ".join(entry.title for entry in page["timeline"])
    assert all(word in titles for word in ("Allowed", "Suppressed", "Enrichment", "import"))


def test_an_id_that_no_gate_has_seen_finds_the_suppression_of_its_address(sandbox, work, look_up):
    [contact_id] = sandbox.hubspot.crm.add_contacts(1)
    sandbox.hubspot.mail.unsubscribe(EMAIL)
    work("suppression.sync", "throttling.read_sends")

    assert look_up(contact_id).context["suppressed"] == ["Unsubscribed"]
    with sandbox.hubspot.outage():
        assert "some history may be missing" in look_up(contact_id).text


def test_typed_text_stays_text(look_up):
    assert "<script>x" not in look_up('"><script>x</script>').text
    assert look_up("a\0@b.co").status_code == 200


def test_a_hubspot_that_hangs_is_given_up_on(sandbox, look_up, monkeypatch):
    timeouts, send = [], http.send
    monkeypatch.setattr(http, "send", lambda *args, **kw: timeouts.append(kw["timeout"]) or send(*args, **kw))
    sandbox.hubspot.fail(faults.time_out())

    page = look_up(EMAIL)

    assert page.context["verdict"].startswith("Never reached a gate")
    assert "some history may be missing" in page.text
    assert 0 < sum(timeouts) <= 2


def test_a_mistyped_address_is_not_passed_off_as_a_contact(sandbox, look_up):
    sandbox.hubspot.crm.add_contacts(1)

    assert "HubSpot has no such contact" in look_up(f"x{EMAIL}").text
    assert "HubSpot has no such contact" not in look_up(EMAIL).text
