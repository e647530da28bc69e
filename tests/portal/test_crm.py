import pytest

from portal import crm
from portal.client import HubSpot, Lane, Unavailable
from portal.crm import Status
from sandbox import faults

# How HubSpot reports a batch that fails in part is not documented.
BEHAVIOURS = {
    "names the bad rows": {},
    "answers 200 for a partial success": {"partial_status": 200},
    "echoes no trace ids": {"echoes_trace_ids": False},
    "rejects the whole batch": {"partial_success": set()},
    "hides details in the message": {"partial_success": set(), "details_in_message": True},
}


@pytest.fixture
def hubspot(sandbox):
    return HubSpot(Lane.BULK)


@pytest.fixture
def records(sandbox):
    sandbox.hubspot.crm.define("seats", "number")
    return sandbox.hubspot.crm


@pytest.fixture(params=BEHAVIOURS)
def any_behaviour(request, sandbox):
    vars(sandbox.hubspot.objects).update(BEHAVIOURS[request.param])


def with_status(results, status):
    return {key for key, result in results.items() if result.status is status}


def test_one_bad_row_never_sinks_a_batch(hubspot, records, any_behaviour):
    rows = {f"p{n}@example.com": {"seats": str(n)} for n in range(120)}
    rows["p7@example.com"] = {"seats": "many"}

    results = crm.upsert(hubspot, "contacts", rows, id_property="email")

    assert with_status(results, Status.REJECTED) == {"p7@example.com"}
    assert len(records.contacts.records) == len(with_status(results, Status.WRITTEN)) == 119
    assert results["p8@example.com"].id == records.contact("p8@example.com")["hs_object_id"]


def test_one_bad_value_does_not_lose_the_others(hubspot, records, any_behaviour):
    first, second = records.add_contacts(2)
    rows = {first: {"seats": "many", "jobtitle": "Buyer"}, second: {"seats": "4"}}

    results = crm.update(hubspot, "contacts", rows, salvage=True)

    assert with_status(results, Status.WRITTEN) == {first, second}
    assert list(results[first].refused_values) == ["seats"]
    assert (records.contact(first)["jobtitle"], records.contact(second)["seats"]) == ("Buyer", "4")


def test_a_deleted_record_is_missing_and_the_rest_are_written(hubspot, records, any_behaviour):
    kept, deleted = records.add_contacts(2)
    records.delete(deleted)

    results = crm.update(hubspot, "contacts", {kept: {"seats": "1"}, deleted: {"seats": "1"}})

    assert (results[kept].status, results[deleted].status) == (Status.WRITTEN, Status.MISSING)


def test_a_row_that_the_answer_does_not_name_is_not_written(sandbox, hubspot, records):
    [contact] = records.add_contacts(1)
    sandbox.hubspot.fail(faults.answer(200, {"results": []}))

    assert crm.update(hubspot, "contacts", {contact: {"seats": "1"}})[contact].status is Status.REJECTED


def test_an_outage_midway_keeps_what_was_written_apart(sandbox, hubspot, records):
    sandbox.hubspot.fail(faults.server_error(), skip=1)
    rows = {contact: {"seats": "1"} for contact in records.add_contacts(150)}

    results = crm.update(hubspot, "contacts", rows)

    assert with_status(results, Status.WRITTEN) == {write.id for write in records.writes} != set()
    assert with_status(results, Status.RETRY) == rows.keys() - with_status(results, Status.WRITTEN) != set()


def test_reading_follows_merges_and_skips_what_does_not_exist(hubspot, records):
    first, second = records.add_contact("a@example.com"), records.add_contact("b@example.com")
    survivor = records.merge(first, second, new_id=True)

    by_id = crm.read(hubspot, "contacts", [first, second, "404", "not an id"], ["email"])
    by_email = crm.read(hubspot, "contacts", ["b@example.com", "c@example.com"], [], id_property="email")

    assert {key: record.id for key, record in by_id.items()} == {first: survivor, second: survivor}
    assert {key: record.id for key, record in by_email.items()} == {"b@example.com": survivor}


@pytest.fixture(params=["updates", "conflicts", "clears_the_rest"])
def any_upsert(request, sandbox):
    sandbox.hubspot.objects.upsert_of_known_email = request.param


def test_a_contact_who_exists_is_updated_by_id(hubspot, records, any_upsert):
    known = records.add_contact("a@example.com", jobtitle="Buyer")
    rows = {"a@example.com": {"seats": "1"}, "b@example.com": {"seats": "2"}}

    results = crm.upsert(hubspot, "contacts", rows, id_property="email")

    assert [(results[key].status, results[key].created) for key in rows] == [
        (Status.WRITTEN, False),
        (Status.WRITTEN, True),
    ]
    assert (records.contact(known)["seats"], records.contact(known)["jobtitle"]) == ("1", "Buyer")


def test_two_addresses_of_one_contact_are_written_in_turn_and_change_neither(hubspot, records, any_upsert):
    survivor = records.merge(records.add_contact("a@example.com"), records.add_contact("b@example.com"))
    rows = {
        key: {"email": key, "seats": seats} for key, seats in [("a@example.com", "1"), ("b@example.com", "2")]
    }

    results = crm.upsert(hubspot, "contacts", rows, id_property="email")

    assert {result.id for result in results.values()} == {survivor}
    assert (records.contact(survivor)["email"], records.contact(survivor)["seats"]) == ("a@example.com", "2")


def test_a_contact_who_came_or_went_since_the_read_is_still_written(sandbox, hubspot, records):
    sandbox.hubspot.objects.upsert_of_known_email = "conflicts"
    records.add_contact("came@example.com")
    rows = {key: {"seats": "1"} for key in ("came@example.com", "went@example.com")}

    stale = {"went@example.com": crm.Record("404", {})}
    crm.upsert(hubspot, "contacts", rows, id_property="email", existing=stale)

    assert [records.contact(key)["seats"] for key in rows] == ["1", "1"]


def test_a_look_up_that_is_rejected_sinks_only_its_own_row(sandbox, hubspot, records):
    sandbox.hubspot.fail(faults.answer(400), path="/batch/read", times=2)
    rows = {key: {"seats": "1"} for key in ("a@example.com", "b@example.com")}

    results = crm.upsert(hubspot, "contacts", rows, id_property="email")

    assert sorted(result.status for result in results.values()) == [Status.REJECTED, Status.WRITTEN]


def test_one_unknown_record_does_not_stop_the_other_associations(sandbox, hubspot, records):
    sandbox.hubspot.scopes.add("crm.objects.custom.write")
    event, contacts = records.add("events", event_id="1"), records.add_contacts(3)

    results = crm.associate(hubspot, "0-1", [*contacts, "404"], to_type="2-1001", to_id=event)

    assert with_status(results, Status.WRITTEN) == records.associated("events", event) == set(contacts)
    assert results["404"].status is Status.REJECTED


def test_an_address_that_hubspot_will_not_even_look_up_hides_no_other(sandbox, hubspot, records):
    records.add_contact("a@example.com")
    sandbox.hubspot.fail(faults.answer(400, {"category": "VALIDATION_ERROR"}))

    found = crm.read(
        hubspot, "contacts", ["a@example.com", "two,commas@example..com"], [], id_property="email"
    )

    assert list(found) == ["a@example.com"]


def test_a_record_that_could_not_be_read_does_not_pass_for_a_new_one(sandbox, hubspot):
    error = {"category": "INTERNAL_ERROR", "message": "Try again", "context": {"ids": ["a@example.com"]}}
    sandbox.hubspot.fail(faults.answer(207, {"results": [], "errors": [error]}))

    with pytest.raises(Unavailable, match="Try again"):
        crm.read(hubspot, "contacts", ["a@example.com"], ["firstname"], id_property="email")
