"""Every row is accounted for, and only what changed is written."""

from datetime import datetime, timedelta

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from core.models import Alert
from paging.models import Row, Run
from paging.services import staging
from sandbox import faults
from tests.paging.conftest import (
    EMAIL,
    FIRST_NAME,
    address,
    addresses,
    counts,
    emails,
    finish,
    pull,
    refusing_rows,
)

STAGE = {"path": "stage", "property": "lifecyclestage", "overwrite": True}


def replay():
    [run] = staging.replay(rows=Row.objects.all(), now=timezone.now())
    return finish(run)


def test_overwriting_takes_a_look_up_and_a_write_for_each_hundred_rows(sandbox, source):
    sandbox.events.fill(250)

    pull(source)

    sizes = [len(call.json["inputs"]) for call in sandbox.hubspot.calls("/batch/")]
    assert sorted(sizes) == [50, 50, 100, 100, 100, 100]


def test_the_next_run_asks_from_this_ones_start_less_the_lookback(sandbox, source):
    rows = sandbox.events.fill(15)
    rows.edit(3, first_name="Early")
    first = pull(source)
    rows.edit(4, first_name="Late")

    second = pull(source)

    asked = datetime.fromisoformat(sandbox.events.requests[-1].query["since"])
    assert asked == (first.started_at - timedelta(minutes=5)).replace(microsecond=0)
    assert counts(second) == {"updated": 1, "unchanged": 1}
    assert [write.properties for write in sandbox.hubspot.crm.writes[15:]] == [{"firstname": "Late"}]


def test_a_full_reread_calls_hubspot_for_nothing(sandbox, add_source):
    source = add_source(lookback="30d")
    sandbox.events.fill(25)
    pull(source)
    calls = len(sandbox.hubspot.requests)

    assert counts(pull(source)) == {"unchanged": 25}
    assert len(sandbox.hubspot.requests) == calls


def test_each_set_of_variables_has_its_own_watermark(sandbox, source):
    sandbox.events.fill(3)
    sandbox.events.fill(4, key="7", domain="quay-events.com")

    assert [pull(source).created, pull(source, event_id="7").created, pull(source).read] == [3, 4, 0]


def test_a_changed_mapping_reads_everything_again(sandbox, add_source):
    sandbox.events.fill(5)
    pull(add_source())

    run = pull(add_source(mappings=[EMAIL, FIRST_NAME, {"path": "company", "property": "company"}]))

    assert counts(run) == {"updated": 5}
    assert sandbox.hubspot.crm.contact(address(4))["company"] == "Harbour Logistics"


@pytest.mark.parametrize("edit", [{"since_format": "epoch"}, {"headers": {"X-Region": "eu"}}])
def test_a_change_in_how_the_source_is_asked_reads_everything_again(sandbox, add_source, edit):
    sandbox.events.fill(5)
    pull(add_source())

    assert pull(add_source(**edit)).read == 5


def test_a_full_resync_restores_what_was_changed_in_hubspot(sandbox, source):
    crm = sandbox.hubspot.crm
    sandbox.events.fill(3)
    pull(source)
    crm.delete(crm.contact(address(0))["hs_object_id"])
    crm.contacts.index["email"].pop(address(0))

    assert counts(pull(source, Run.Trigger.RESYNC)) == {"created": 1, "updated": 2}
    assert emails(sandbox) == addresses(3)


def test_without_overwrite_only_blanks_are_filled(sandbox, add_source):
    crm = sandbox.hubspot.crm
    crm.add_contact(address(0), firstname="Kept")
    crm.add_contact(address(1))
    sandbox.events.fill(3)

    run = pull(add_source(mappings=[EMAIL, FIRST_NAME | {"overwrite": False}]))

    assert counts(run) == {"created": 1, "updated": 1, "unchanged": 1}
    assert [crm.contact(address(n))["firstname"] for n in range(3)] == ["Kept", "Tomas", "Ada"]


def test_rows_with_one_address_collapse_and_unusable_ones_are_skipped(sandbox, add_source):
    rows = sandbox.events.fill(7)
    rows.edit(1, email=f" Mira <{address(0).upper()}> ", first_name="Later")
    rows.edit(2, email="Info Requested")
    rows.edit(3, email=None)
    rows.edit(4, is_test=True)
    source = add_source(keep="!is_test")

    assert counts(pull(source)) == {"created": 3, "skipped": 4}
    assert sandbox.hubspot.crm.contact(address(0))["firstname"] == "Later"
    assert len(sandbox.hubspot.calls("/batch/upsert")) == 1
    assert counts(pull(source)) == {"unchanged": 1, "skipped": 3}


def test_records_of_any_shape_never_stall_those_behind_them(sandbox, source):
    odd = [
        None,
        7,
        "text",
        [],
        {"email": {"a": 1}},
        {"id": [], "email": "a@b.co", "first_name": "x" * 70_000},
    ]
    good = {"id": 10**18, "email": "good@harbour-events.com", "first_name": "Mi\0ra"}
    sandbox.events.fail(faults.answer(200, {"items": [*odd, good]}))

    assert counts(pull(source)) == {"created": 2, "skipped": 5}
    assert sandbox.hubspot.crm.contact(good["email"])["firstname"] == "Mira"


@pytest.mark.parametrize("partial_success", [set(), {"upsert"}])
def test_a_row_that_hubspot_rejects_shows_its_reason_and_spares_the_batch(sandbox, source, partial_success):
    sandbox.hubspot.objects.partial_success = partial_success
    sandbox.events.fill(20).edit(5, email="two,commas@harbour-events.com")

    run = pull(source)

    assert (run.state, counts(run)) == ("completed", {"created": 19, "rejected": 1})
    assert "INVALID_EMAIL" in run.rows.get(state="rejected").reason


def test_a_replay_uses_the_corrected_mapping_and_leaves_the_source_alone(sandbox, add_source):
    sandbox.events.fill(1).edit(0, stage="Hot")
    with refusing_rows(sandbox):
        first = pull(add_source(mappings=[EMAIL, STAGE]))
    assert "has rejected rows" in Alert.objects.get(cleared_at=None).title
    add_source(mappings=[EMAIL, STAGE | {"value_map": {"hot": "lead"}}])

    run = replay()

    assert (counts(run), len(sandbox.events.requests)) == ({"created": 1}, 1)
    assert sandbox.hubspot.crm.contact(address(0))["lifecyclestage"] == "lead"
    assert run.feed.watermark == first.started_at
    assert not Row.objects.filter(state="rejected").exists()
    assert not Alert.objects.filter(cleared_at=None).exists()


def test_an_outdated_rejected_row_cannot_be_replayed_over_a_newer_one(sandbox, add_source):
    source = add_source(mappings=[EMAIL, STAGE])
    sandbox.events.fill(1).edit(0, stage="customer")
    with refusing_rows(sandbox):
        assert pull(source).rejected
    sandbox.events.rows.edit(0, stage="lead")
    pull(source)

    assert staging.replay(rows=Row.objects.all(), now=timezone.now()) == []


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"mappings": [EMAIL, {"path": "id", "property": "ticket"}]}, "no property called ticket"),
        ({"mappings": [EMAIL, {"path": "id", "property": "hs_object_id"}]}, "read-only"),
        ({"id_property": "firstname"}, "does not keep it unique"),
        ({"object_type": "2-9", "id_property": "firstname"}, "knows no records called 2-9"),
    ],
)
def test_a_target_that_cannot_take_the_rows_fails_the_run(sandbox, add_source, table, cause):
    sandbox.events.fill(5)

    run = pull(add_source(**table))

    assert (run.state, counts(run), run.feed.watermark) == ("failed", {"rejected": 5}, None)
    assert cause in run.error


def test_any_object_is_matched_by_a_unique_property(sandbox, add_source):
    crm = sandbox.hubspot.crm
    crm.add("events", event_id="r1", name="Old")
    sandbox.events.fill(3)
    mappings = [{"path": "id", "property": "event_id"}, FIRST_NAME | {"property": "name"}]

    run = pull(add_source(object_type="2-1001", id_property="event_id", mappings=mappings))

    assert counts(run) == {"created": 2, "updated": 1}
    assert crm.type("events").find("r1", "event_id").properties["name"] == "Tomas"


@settings(max_examples=12)
@given(
    people=st.lists(st.integers(0, 120), min_size=150, max_size=320),
    has_ids=st.booleans(),
    failures=st.integers(0, 2),
)
def test_the_last_row_of_each_address_wins_whatever_the_batches(
    sandbox, add_source, people, has_ids, failures
):
    with transaction.atomic():
        request = {"path": "/events/{{event_id}}/registrants", "query": {"limit": 70}}
        source = add_source(request=request, record_id="id" if has_ids else "")
        rows = sandbox.events.fill(len(people))
        for number, person in enumerate(people):
            rows.edit(number, email=address(person), first_name=str(number))
        sandbox.hubspot.fail(faults.server_error(), times=failures, path="/batch/")
        expected = {person: str(number) for number, person in enumerate(people)}

        for _ in range(2):
            run = pull(source)

            assert (run.state, run.read, run.pending) == ("completed", len(people), 0)
            assert {n: sandbox.hubspot.crm.contact(address(n))["firstname"] for n in expected} == expected
        transaction.set_rollback(True)
