"""Lookup, merges, erasure and pruning."""

from datetime import timedelta

import pytest
from django.utils import timezone

from console import erasure
from paging import people, retention
from paging.models import Imported, Row, Run
from paging.services import pipeline
from portal.contacts import Person
from tests.paging.conftest import EMAIL, FIRST_NAME, address, counts, emails, finish, pull, start, work_on


def by_id(contact_id):
    return Person(contact_ids=frozenset([contact_id]))


def erase_by_address(number):
    erasure.erase(person=Person(emails=frozenset([address(number)])), now=timezone.now())


def prune_everything():
    return retention.prune(before=timezone.now() + timedelta(seconds=1))


def traces(text):
    return [row for model in (Row, Imported) for row in model.objects.values() if text in str(row)]


def test_an_import_shows_on_the_timeline_of_a_merged_contact(sandbox, source):
    sandbox.events.fill(2)
    pull(source)

    people.merge(
        old_ids=[sandbox.hubspot.crm.contact(address(0))["hs_object_id"]], new_id="9", now=timezone.now()
    )

    assert people.identify(person=by_id("9")).emails == {address(0)}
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


def test_pruning_keeps_the_watermark_what_is_unchanged_and_live_runs(sandbox, source):
    sandbox.events.fill(5).edit(0, first_name="Recent")
    pull(source)
    live = start(source)

    assert prune_everything() == 6
    assert counts(finish(live)) == {"unchanged": 1}
