"""Cancellations reach HubSpot, create nobody, and yield to a registration that stands."""

from importlib import import_module

import pytest
from django.apps import apps
from django.utils import timezone

from paging.models import Row, Run, Source
from paging.sections import SOURCES
from paging.services import runs, staging
from paging.services.preview import preview
from tests.paging.conftest import EMAIL, FIRST_NAME, address, addresses, counts, emails, pull, refusing_rows

STATUS = {"path": "status", "property": "hs_lead_status", "overwrite": True}


@pytest.fixture
def add_attendees(sandbox, add_source):
    def add(count, **table):
        rows = sandbox.events.fill(count)
        for number in range(count):
            rows.edit(number, status="Accepted")
        return add_source(**{"keep": "status == 'Accepted'", "mappings": [EMAIL, STATUS]} | table)

    return add


def status(sandbox, number):
    return sandbox.hubspot.crm.contact(address(number))["hs_lead_status"]


@pytest.mark.parametrize("record_id", ["id", ""])
def test_a_cancellation_reaches_hubspot_once_and_creates_no_contact(sandbox, add_attendees, record_id):
    source, rows, crm = add_attendees(3, record_id=record_id), sandbox.events.rows, sandbox.hubspot.crm
    pull(source)
    crm.delete(crm.contact(address(1))["hs_object_id"])
    crm.contacts.index["email"].pop(address(1))
    rows.edit(0, status="Cancelled")
    rows.edit(1, status="Cancelled")
    rows.add(status="Cancelled")

    assert counts(pull(source)) == {"updated": 1, "unchanged": 1, "skipped": 2}
    assert pull(source).state == "completed"
    assert [write.properties for write in crm.writes[3:]] == [{"hs_lead_status": "Cancelled"}]

    rows.edit(0, status="Accepted")
    pull(source)
    assert status(sandbox, 0) == "Accepted"


@pytest.mark.parametrize("record_id", ["id", ""])
def test_one_of_two_tickets_is_cancelled_and_the_other_stands(sandbox, add_attendees, record_id):
    source, rows = add_attendees(12, record_id=record_id), sandbox.events.rows
    rows.edit(11, email=address(0))
    pull(source)

    for cancelled, expected in [
        ({11}, "Accepted"),
        ({0}, "Accepted"),
        ({0, 11}, "Cancelled"),
        ({0}, "Accepted"),
    ]:
        for number in (0, 11):
            rows.edit(number, status="Cancelled" if number in cancelled else "Accepted")
        assert (pull(source).state, status(sandbox, 0)) == ("completed", expected)


def test_two_tickets_that_are_cancelled_together_reach_hubspot(sandbox, add_attendees):
    source, rows = add_attendees(2), sandbox.events.rows
    rows.edit(1, email=address(0))
    pull(source)
    rows.edit(0, status="Cancelled")
    rows.edit(1, status="Cancelled")

    assert (pull(source).state, status(sandbox, 0)) == ("completed", "Cancelled")


def test_someone_who_cancelled_is_not_associated_with_the_event(sandbox, add_attendees):
    source = add_attendees(3)
    pull(source)
    sandbox.events.rows.edit(0, status="Cancelled")
    event = sandbox.hubspot.crm.add("events", event_id="1042")

    pull(source, caller=runs.Caller("2-1001", str(event)))

    assert sum(len(call.json["inputs"]) for call in sandbox.hubspot.calls("/associate")) == 2


def test_a_guest_is_not_written_if_the_listing_breaks_before_the_registrant(sandbox, add_source):
    sandbox.events.fill(25).edit(0, email=address(24), is_guest=True)
    sandbox.events.quirks.stop_at_page = 1

    run = pull(add_source(gives_way="is_guest", mappings=[EMAIL, FIRST_NAME]))

    assert (run.state, emails(sandbox)) == (Run.State.FAILED, addresses(10) - {address(0)})


def test_a_status_that_only_fills_blanks_replaces_its_own_value_and_nobody_elses(sandbox, add_source):
    crm, rows = sandbox.hubspot.crm, sandbox.events.fill(2)
    crm.define("rsvp")
    source = add_source(keep="status == 'Accepted'", mappings=[EMAIL, {"path": "status", "property": "rsvp"}])

    def after(status):
        for number in (0, 1):
            rows.edit(number, status=status)
        foreseen = [row.values["rsvp"] for row in preview(source=source, variables={}).rows]
        pull(source)
        assert foreseen == [crm.contact(address(number))["rsvp"] for number in (0, 1)]
        return foreseen

    after("Accepted")
    crm.edit(crm.contact(address(1))["hs_object_id"], rsvp="Speaker")

    assert [after("Cancelled"), after("Accepted")] == [["Cancelled", "Speaker"], ["Accepted", "Speaker"]]


def test_a_rejected_row_is_not_replayed_once_its_attendee_has_cancelled(sandbox, add_source):
    rows, source = sandbox.events.fill(1), add_source(keep="!cancelled")
    with refusing_rows(sandbox):
        assert pull(source).rejected == 1
    rows.edit(0, cancelled=True)

    assert counts(pull(source)) == {"skipped": 1}
    assert (staging.replay(rows=Row.objects.all(), now=timezone.now()), emails(sandbox)) == ([], set())


@pytest.fixture
def add_eventbrite(sandbox, add_source, monkeypatch):
    monkeypatch.setenv("SOURCE_KEY", sandbox.eventbrite.api_key)
    table = {"key": "launch", "preset": "eventbrite", "base_url": sandbox.eventbrite.url}

    def add(**more):
        SOURCES.apply(table | {"secret_env": "SOURCE_KEY", "variables": {"event_id": "1042"}} | more)
        return Source.objects.get()

    return add


def test_eventbrites_cancelled_tickets_are_not_attendees(sandbox, add_eventbrite):
    source, rows = add_eventbrite(), sandbox.eventbrite.fill(4)
    rows.edit(2, cancelled=True)
    rows.edit(3, refunded=True)
    assert preview(source=source, variables={}).hubspot_problem == ""
    assert not sandbox.hubspot.calls("/properties", method="POST")
    pull(source)
    rows.edit(1, cancelled=True)

    pull(source)

    statuses = [
        sandbox.hubspot.crm.contact(address(number))["event_registration_status"] for number in (0, 1)
    ]
    assert (emails(sandbox), statuses) == (addresses(2), ["Attending", "Cancelled"])


def test_a_stored_eventbrite_source_leaves_them_out_after_the_upgrade(sandbox, add_eventbrite):
    source = add_eventbrite(keep="", mappings=[{"path": "profile.email", "property": "email"}])
    sandbox.eventbrite.fill(3).edit(2, cancelled=True)

    import_module("paging.migrations.0003_cancellations_and_time_units").leave_out_cancelled_tickets(
        apps, None
    )

    assert (pull(source).state, emails(sandbox)) == ("completed", addresses(2))
    sandbox.eventbrite.rows.edit(1, cancelled=True)
    pull(source)
    assert sandbox.hubspot.crm.contact(address(1))["event_registration_status"] == "Cancelled"


def test_an_old_export_leaves_the_cancellation_handling_in_place(add_eventbrite):
    today = SOURCES.export(add_eventbrite())
    old = today | {"keep": "", "mappings": today["mappings"][:-1]}
    chosen = old.copy()
    del old["gives_way"]

    assert not SOURCES.apply(old)
    assert add_eventbrite(**old | {"keep": "checked_in"}).keep == "(checked_in) && !(cancelled || refunded)"
    assert add_eventbrite(**chosen).keep == ""
