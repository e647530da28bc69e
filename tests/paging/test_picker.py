"""Mapping fields by pointing at a sample."""

import random

import pytest
from django.urls import reverse
from django.utils import timezone

from core.connections import filters, paths, samples
from core.connections.filters import Filter
from enrichment.models import State
from paging.models import Source
from paging.sections import SOURCES
from portal import contacts, properties
from portal.client import HubSpot, Lane
from portal.contacts import Person
from portal.picker import likely
from portal.picker.choices import LEAVE_OUT
from portal.properties import Definition
from tests.enrichment.factories import JobFactory, VendorFactory
from tests.harness.pages import OpenForm
from tests.paging.conftest import EMAIL, address


@pytest.fixture
def picker(client_as):
    client = client_as("Administrator")
    return lambda row: OpenForm.at(client, picker_url(row))


def picker_url(row):
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_map_fields", args=[row.pk])


def mapped(row):
    return list(row.mappings.values_list("path", "property"))


def test_every_field_and_filter_survives_any_text():
    chance = random.Random(15)

    def text():
        return "a" + "".join(chance.choices("ab é'\"`\\.[]{}&|@", k=chance.randrange(6))) + "z"

    for _ in range(300):
        key, question, value = text(), text(), text()
        record = {key: {"list": [{key: value}]}, "answers": [{"question": question, "answer": value}]}
        found = samples.fields_of([record])
        assert [paths.pick(path, record) for path in found] == [value, value]
        for path in found:
            chosen = [Filter(path, "is", value), Filter(path, "contains", value[1:])]
            keep = filters.condition(chosen)
            assert paths.holds(keep, record)
            assert not paths.holds(keep, {})
            assert filters.read(keep) in ((chosen, ""), ([], keep))


@pytest.mark.parametrize(
    ("comparison", "value", "kept"),
    [
        ("is", "5", [5, "5"]),
        ("is", "false", [False]),
        ("is_not", "5", [12, False, "2027-02-01", "", None]),
        ("one_of", "12, false", [12, False]),
        ("contains", "02", ["2027-02-01"]),
        ("lacks", "2", [5, "5", False, "", None]),
        ("above", "5", [12]),
        ("below", "12", [5, "5"]),
        ("known", "", [5, "5", 12, False, "2027-02-01"]),
        ("blank", "", ["", None]),
    ],
)
def test_a_filter_keeps_what_it_says_and_reads_back(comparison, value, kept):
    keep = filters.condition([Filter("x", comparison, value)])

    assert [x for x in [5, "5", 12, False, "2027-02-01", "", None] if paths.holds(keep, {"x": x})] == kept
    assert filters.read(keep) == ([Filter("x", comparison, value)], "")


def test_a_condition_that_filters_cannot_say_is_kept_whole():
    assert filters.read("status == 'a'") == ([Filter("status", "is", "a")], "")
    for typed in ("a == 'x' || b == 'y'", "!a && b == 'y'", "length(a) > `1`"):
        assert filters.read(typed) == ([], typed)


def test_likely_pairs_leave_out_other_peoples_fields():
    record = {
        "owner": {"email": "rep@x.com", "first_name": "Rep"},
        "profile": {"EmailAddress": "a@b.com", "given_name": "Ada"},
        "company": {"name": "Larkfield", "phone": "1"},
        "state": "active",
    }
    known = {name: Definition(name, name) for name in ("email", "firstname", "company", "phone", "state")}

    assert likely.pairs(samples.fields_of([record]).values(), known) == {
        "profile.EmailAddress": "email",
        "profile.given_name": "firstname",
        "company.name": "company",
    }


def test_clicks_make_mappings_replacements_and_a_filter(sandbox, add_source, picker):
    rows = sandbox.events.fill(4)
    for number, stage in enumerate(["Customer", "hot", "<i>odd</i>"]):
        rows.edit(number, stage=stage)
    source = add_source(mappings=[EMAIL, {"path": "id", "property": "website", "transform": "title"}])

    page = picker(source).submit(add="stage").submit(property_2="lifecyclestage")
    assert "2 of 4 in the sample would not fit" in page.text
    assert "<i>odd" not in page.text
    page = page.submit(ours_2_1="lead", ours_2_2=LEAVE_OUT, add_filter=1)
    page = page.submit(filter_path="stage", filter_value="hot")
    assert "Keeps 1 of the 4" in page.text
    page.submit(save="")

    source.refresh_from_db()
    _, kept, stage = source.mappings.all()
    assert (kept.transform, source.keep) == ("title", "to_string(stage) == 'hot'")
    assert stage.value_map == {"Customer": "customer", "hot": "lead", "<i>odd</i>": ""}
    assert len(sandbox.events.requests) == 1


def test_a_date_that_comes_as_a_number_is_shown_both_ways(sandbox, add_source, picker):
    sandbox.events.fill(1).edit(0, born=345600000)
    properties.ensure(HubSpot(Lane.BULK), "contacts", [Definition("born_at", "Born on", "datetime")])
    source = add_source(mappings=[EMAIL])

    page = picker(source).submit(add="born").submit(property_1="born on")
    assert "is 1980-12-14" in page.text
    assert "is 1970-01-05" in page.text
    page.submit(time_unit_1="milliseconds", save="")

    assert source.mappings.get(property="born_at").time_unit == "milliseconds"


def test_a_stale_picker_shows_the_other_mapping_before_replacing_it(sandbox, add_source, picker):
    sandbox.events.fill(1)
    source = add_source(mappings=[EMAIL])
    mine = picker(source).submit(add="first_name")
    picker(source).submit(add="job_title").submit(save="")

    warned = mine.submit(save="")

    assert "job_title → jobtitle" in warned.text
    assert mapped(source) == [("email", "email"), ("job_title", "jobtitle")]
    warned.submit(save="")
    assert mapped(source) == [("email", "email"), ("first_name", "firstname")]


def test_an_open_pages_edit_does_not_land_on_another_field(sandbox, add_source, picker):
    sandbox.events.fill(1)
    source = add_source(mappings=[{"path": "id", "property": "website"}, EMAIL])
    page = picker(source)
    advanced = OpenForm.at(page.client, reverse("admin:paging_source_change", args=[source.pk]))
    page.submit(remove=0).submit(save="")

    assert "Someone removed a row" in advanced.submit(**{"mappings-0-overwrite": "on"}).text
    assert not source.mappings.get().overwrite


def test_a_sample_shows_neither_the_key_nor_someone_erased_since(sandbox, add_source, picker):
    sandbox.events.fill(2).edit(1, link=f"https://x.test/?key={sandbox.events.api_key}")
    page = picker(add_source())
    assert address(0) in page.text
    assert sandbox.events.api_key not in page.text

    contacts.erase(person=Person(emails=frozenset([address(0)])), now=timezone.now())

    later = page.submit().text
    assert (address(0) in later, "Mira" in later, address(1) in later) == (False, False, True)


def test_fields_can_be_mapped_without_hubspot_but_not_by_an_operator(
    sandbox, add_source, picker, settings, client_as
):
    sandbox.events.fill(1)
    source, settings.HUBSPOT_TOKEN = add_source(mappings=[EMAIL]), ""

    page = picker(source).submit(add="id")
    assert "HubSpot is not connected" in page.text
    assert "Pick a HubSpot property, or remove" in page.submit(save="").text
    page.submit(property_1="Job Title", save="")

    assert mapped(source) == [("email", "email"), ("id", "jobtitle")]
    assert client_as("Operator").get(picker_url(source)).status_code == 403


def test_a_vendors_sample_is_a_stored_answer_and_never_a_purchase(sandbox, picker):
    vendor = VendorFactory(
        base_url=sandbox.vendor.url, result="person", submit={"query": {"email": "{{email}}"}}
    )
    assert "Press Test" in picker(vendor).text
    answer = {"person": {"title": "Buyer", "email": "a@b.com"}}
    JobFactory(vendor=vendor, state=State.COMPLETE, finished_at=timezone.now(), answer=answer)

    picker(vendor).submit(save="")

    assert (mapped(vendor), sandbox.vendor.requests) == ([("title", "jobtitle")], [])


def test_a_preset_comes_through_the_picker_unchanged(sandbox, add_source, picker):
    sandbox.eventbrite.fill(3)
    table = {"key": "eb", "preset": "eventbrite", "base_url": sandbox.eventbrite.url}
    SOURCES.create(table | {"variables": {"event_id": "1042"}}, secret=sandbox.eventbrite.api_key)
    before = Source.objects.get().signature

    assert "Saved what eb writes" in picker(Source.objects.get()).submit(save="").text

    assert Source.objects.get().signature == before
