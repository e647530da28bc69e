"""Lookup, merges, erasure and pruning."""

from datetime import timedelta
from urllib.parse import quote

import pytest
from django.utils import timezone

from console import erasure
from console.people import identify
from paging import people, retention
from paging.models import Link, Run
from paging.services import pipeline, preview, runs
from portal.contacts import Person
from tests.harness.dump import tables_that_mention
from tests.paging.conftest import (
    EMAIL,
    FIRST_NAME,
    address,
    counts,
    emails,
    finish,
    pull,
    refusing_rows,
    start,
    work_on,
)


def by_id(contact_id):
    return Person(contact_ids=frozenset([contact_id]))


def erase_by_address(number):
    erasure.erase(person=Person(emails=frozenset([address(number)])), now=timezone.now())


def prune_everything():
    return retention.prune(before=timezone.now() + timedelta(seconds=1))


def traces(text):
    return sorted(tables_that_mention(text, quote(text)))


def test_an_import_shows_on_the_timeline_of_a_merged_contact(sandbox, source):
    sandbox.events.fill(2)
    pull(source)

    people.merge(
        old_ids=[sandbox.hubspot.crm.contact(address(0))["hs_object_id"]], new_id="9", now=timezone.now()
    )

    assert identify(person=by_id("9")).emails == {address(0)}
    [entry] = people.timeline(person=by_id("9"))
    assert entry.title == "Created by an import from registrants (event_id=1042)"


@pytest.mark.parametrize("is_pruned", [False, True])
@pytest.mark.parametrize("id_property", ["email", "ticket"])
def test_no_later_import_brings_back_a_person_erased_by_id(sandbox, add_source, id_property, is_pruned):
    crm = sandbox.hubspot.crm
    crm.define("ticket", unique=True)
    key = EMAIL if id_property == "email" else {"path": "email", "property": "ticket"}
    source = add_source(id_property=id_property, mappings=[key, FIRST_NAME])
    sandbox.events.fill(3)
    pull(source)
    if is_pruned:
        prune_everything()
    contact_id = crm.contacts.find(address(1), id_property).id
    crm.delete(contact_id)

    erasure.erase(person=by_id(contact_id), now=timezone.now())

    assert counts(pull(source, Run.Trigger.RESYNC)) == {"updated": 2, "skipped": 1}
    assert len(crm.contacts.records) == 2
    assert traces(address(1)) == traces(contact_id) == traces("Tomas") == []


def test_erasure_ends_a_waiting_row_and_a_rejected_one(sandbox, add_source):
    sandbox.events.fill(3).edit(1, seats="many")
    source = add_source(
        mappings=[EMAIL, {"path": "seats", "property": "company_size", "transform": "integer"}]
    )
    with sandbox.hubspot.outage():
        run = work_on(start(source))

    erase_by_address(0)
    erase_by_address(1)

    assert counts(finish(run)) == {"created": 1, "skipped": 2}
    assert emails(sandbox) == {address(2)}
    assert traces(address(0)) == traces(address(1)) == []


def test_a_row_erased_in_flight_leaves_no_trace(sandbox, source, monkeypatch):
    sandbox.events.fill(2)
    start_writes = pipeline.Pipeline._start_writes

    def erase_once_sent(self):
        start_writes(self)
        if self._writes:
            erase_by_address(0)

    monkeypatch.setattr(pipeline.Pipeline, "_start_writes", erase_once_sent)

    assert counts(pull(source)) == {"created": 1, "skipped": 1}
    assert traces(address(0)) == []


def test_a_skipped_row_whose_id_is_the_address_does_not_keep_it(sandbox, add_source):
    sandbox.events.fill(2).edit(0, job_title="Student")
    source = add_source(record_id="email", keep="job_title == 'Buyer'")
    pull(source).rows.update(read_at=timezone.now() - timedelta(days=1))
    assert traces(address(0))

    erase_by_address(0)

    assert traces(address(0)) == []
    assert counts(pull(source, Run.Trigger.RESYNC)) == {"updated": 1, "skipped": 1}
    assert address(0) not in str(preview.preview(source=source, variables={}))
    assert traces(address(0)) == []


def test_anothers_record_goes_on_without_the_mention(sandbox, add_source):
    crm, rows = sandbox.hubspot.crm, sandbox.events.fill(3)
    crm.define("invited_by")
    crm.add_contact(address(2), invited_by=address(9))
    rows.edit(
        0,
        email="two,commas@harbour-events.com",
        seats="many",
        invited_by=address(9).upper(),
        notes=[f"Ask\n{address(9)}."],
    )
    rows.edit(1, invited_by=address(9))
    seats = {"path": "seats", "property": "company_size", "transform": "integer"}
    source = add_source(mappings=[EMAIL, seats, {"path": "invited_by", "property": "invited_by"}])
    rows.edit(2, invited_by="nobody")
    with sandbox.hubspot.outage():
        run = work_on(start(source))

    erase_by_address(9)

    assert counts(finish(run)) == {"created": 1, "unchanged": 1, "rejected": 1}
    assert traces(address(9)) == []
    assert pull(source, Run.Trigger.RESYNC).rejected == 1
    assert traces(address(9)) == []
    assert address(9) not in str([crm.writes, preview.preview(source=source, variables={})]).lower()


def test_a_custom_object_that_is_about_an_erased_person_is_not_written_again(sandbox, add_source):
    crm = sandbox.hubspot.crm
    sandbox.events.fill(2)
    mappings = [{"path": "id", "property": "event_id"}, {"path": "email", "property": "name"}]
    source = add_source(object_type="2-1001", id_property="event_id", mappings=mappings)
    pull(source)
    crm.writes.clear()

    erase_by_address(0)

    assert counts(pull(source, Run.Trigger.RESYNC)) == {"unchanged": 1, "skipped": 1}
    assert (crm.writes, traces(address(0))) == ([], [])


def test_a_run_that_asks_about_an_erased_person_ends_and_cannot_start_again(sandbox, add_source):
    sandbox.events.fill(1)
    source = add_source(
        variables={"event_id": "1042", "host": address(8)},
        request={"path": "/events/{{event_id}}/registrants", "query": {"host": "{{host}}"}},
    )
    pull(source, host=address(9))
    live = start(source, host=address(9))

    erase_by_address(8)
    erase_by_address(9)

    assert (finish(live).state, len(sandbox.events.requests)) == ("cancelled", 1)
    for variables in ({}, {"host": address(9).title()}):
        with pytest.raises(runs.CannotStart, match="erased"):
            start(source, **variables)
    assert traces(address(8)) == traces(address(9)) == []


def test_an_erased_contact_is_not_kept_as_the_record_that_asked(add_source):
    source = add_source(
        object_type="2-1001", id_property="event_id", mappings=[{"path": "id", "property": "event_id"}]
    )
    caller = runs.Caller("contacts", "120000000077")
    start(source, caller=caller)
    assert Link.objects.exists()

    erasure.erase(person=by_id(caller.object_id), now=timezone.now())
    start(source, caller=caller)

    assert traces(caller.object_id) == []


def test_a_deleted_contact_whose_only_row_was_rejected_is_not_created_again(sandbox, add_source):
    crm, rows = sandbox.hubspot.crm, sandbox.events.fill(1)
    crm.define("seats", "number")
    contact_id = crm.add_contact(address(0))
    rows.edit(0, seats=1)
    source = add_source(mappings=[EMAIL, {"path": "seats", "property": "seats"}])
    with refusing_rows(sandbox):
        assert counts(pull(source)) == {"rejected": 1}
    crm.delete(contact_id)

    erasure.erase(person=by_id(contact_id), now=timezone.now())
    rows.edit(0, seats=2)

    assert counts(pull(source)) == {"skipped": 1}
    assert (crm.writes, traces(address(0))) == ([], [])


def test_an_erased_contacts_key_does_not_shut_out_the_same_key_of_another_kind(sandbox, add_source):
    sandbox.events.fill(1)
    sources = []
    for name in ("ticket", "member"):
        sandbox.hubspot.crm.define(name, unique=True)
        sources.append(add_source(key=name, id_property=name, mappings=[{"path": "id", "property": name}]))
    pull(sources[0])

    erasure.erase(person=by_id(sandbox.hubspot.crm.contacts.find("r0", "ticket").id), now=timezone.now())

    assert counts(pull(sources[1])) == {"created": 1}


def test_a_row_that_reaches_an_erased_record_by_a_new_address_is_forgotten(sandbox, source):
    crm = sandbox.hubspot.crm
    sandbox.events.fill(1)
    contact_id = crm.add_contact(address(0))
    erasure.erase(person=by_id(contact_id), now=timezone.now())

    pull(source)

    assert traces(contact_id) == traces(address(0)) == []
    assert (counts(pull(source, Run.Trigger.RESYNC)), len(crm.writes)) == ({"skipped": 1}, 1)


def test_pruning_keeps_the_watermark_what_is_unchanged_and_live_runs(sandbox, source):
    sandbox.events.fill(5).edit(0, first_name="Recent")
    pull(source)
    live = start(source)

    assert prune_everything() == 6
    assert counts(finish(live)) == {"unchanged": 1}
