from core.models import Alert
from enrichment.models import Job, Problem, State
from sandbox import faults
from sandbox.hubspot import enrich
from sandbox.vendors.base import Person
from tests.enrichment.helpers import call_vendors, drain, write

EMAIL = "mira@larkfield-freight.com"
TITLE = {"path": "title", "property": "jobtitle"}


def statuses(crm):
    return [each.properties.get("enrichment_status") for each in crm.writes]


def test_fills_blanks_overwrites_on_request_and_never_clears(sandbox, add_vendor, crm, lead, ask):
    add_vendor(
        mappings=[
            TITLE,
            {"path": "company.name", "property": "company", "overwrite": True},
            {"path": "country", "property": "country", "overwrite": True},
            {"path": "company.industry", "property": "industry"},
        ]
    )
    crm.edit(lead, jobtitle="Founder", company="Old Ltd", country="Kenya")
    sandbox.vendor.people[EMAIL] = Person(country=" ")
    ask(lead)
    drain(sandbox)

    contact = crm.contact(lead)
    assert [contact[name] for name in ("jobtitle", "company", "country")] == ["Founder", "Larkfield", "Kenya"]
    assert Job.objects.get().changes == {"company": ["Old Ltd", "Larkfield"], "industry": ["", "logistics"]}


def test_values_are_coerced_and_one_that_does_not_fit_loses_no_other(sandbox, add_vendor, crm, lead, ask):
    crm.define("headcount", "number")
    add_vendor(
        mappings=[
            TITLE,
            {"path": "company.size", "property": "numemployees", "value_map": {"201-500": "100-500"}},
            {"path": "company.size", "property": "headcount", "transform": "headcount"},
            {"path": "country", "property": "lifecyclestage"},
            {"path": "country", "property": "no_such_property"},
        ]
    )
    ask(lead)
    drain(sandbox)

    contact, job = crm.contact(lead), Job.objects.get()
    assert [contact[name] for name in ("jobtitle", "numemployees", "headcount")] == [
        "Head of Ops",
        "100-500",
        "201",
    ]
    assert (job.state, job.problem) == (State.COMPLETE, Problem.VALUES_REFUSED)
    assert set(job.refusals) == {"lifecyclestage", "no_such_property"}


def test_value_that_hubspot_rejects_sinks_neither_its_row_nor_the_batch(sandbox, add_vendor, crm, lead, ask):
    add_vendor()
    ask(crm.add_contact("first@larkfield-freight.com"))
    drain(sandbox)
    crm.define("jobtitle", "enumeration", options=["Head of Ops"])  # After we read the definitions.
    sandbox.vendor.people[EMAIL] = Person(title="Chef")
    other = crm.add_contact("other@larkfield-freight.com")
    ask(lead), ask(other)
    drain(sandbox)

    assert crm.contact(other)["jobtitle"] == "Head of Ops" and crm.contact(lead)["company"] == "Larkfield"
    job = Job.objects.get(contact_id=lead)
    assert (list(job.changes), list(job.refusals)) == (["company"], ["jobtitle"])


def test_job_fails_when_no_value_fits(sandbox, add_vendor, crm, lead, ask):
    add_vendor(mappings=[{"path": "title", "property": "job_titel"}])
    ask(lead)
    drain(sandbox)
    assert statuses(crm) == ["failed"] and "job_titel" in Job.objects.get().history[-1]["detail"]


def test_old_values_survive_a_write_whose_answer_was_lost(sandbox, add_vendor, crm, lead, ask, later):
    add_vendor(mappings=[TITLE | {"overwrite": True}])
    crm.edit(lead, jobtitle="Founder")
    sandbox.hubspot.fail(faults.time_out(after_effect=True), path="/batch/update")
    ask(lead)
    drain(sandbox)
    assert Job.objects.get().state == State.WRITING
    later(seconds=6)
    drain(sandbox)
    job = Job.objects.get()
    assert (job.state, job.changes) == (State.COMPLETE, {"jobtitle": ["Founder", "Head of Ops"]})


def test_alert_about_a_refused_request_ends_when_hubspot_takes_it(sandbox, add_vendor, crm, lead, ask, later):
    add_vendor()
    sandbox.hubspot.fail(faults.answer(400, {"message": "No."}), path="/batch/read")
    ask(lead)
    drain(sandbox)
    assert "HubSpot refuses" in Alert.objects.get(cleared_at=None).title
    later(seconds=31)
    drain(sandbox)
    assert statuses(crm) == ["complete"] and not Alert.objects.filter(cleared_at=None).exists()


def test_interim_status_is_written_only_once_it_has_lasted_ten_seconds(
    sandbox, add_vendor, crm, lead, ask, later
):
    add_vendor()
    sandbox.vendor.processing_time = 60
    ask(lead)
    later(seconds=11)
    write()
    call_vendors()
    write()
    assert statuses(crm) == ["queued"]

    for seconds in (11, 11, 60):
        later(seconds=seconds)
        drain(sandbox)
    assert statuses(crm) == ["queued", "processing", "complete"]


def test_older_job_writes_its_values_but_not_its_status(sandbox, add_vendor, crm, lead, ask, later):
    add_vendor()
    add_vendor("pdl", key="quick", mappings=[{"path": "location_country", "property": "country"}])
    sandbox.vendor.processing_time = 60
    ask(lead)
    newer = ask(lead, vendor="quick")
    for _ in range(3):
        drain(sandbox)
        later(seconds=31)

    assert set(statuses(crm)) - {None} == {"complete"}
    contact = crm.contact(lead)
    assert (contact["jobtitle"], contact["country"]) == ("Head of Ops", "Ireland")
    assert contact["enrichment_request_id"] == newer["enrichment_request_id"]


def test_backlog_is_written_in_full_batches(sandbox, add_vendor, crm):
    add_vendor()
    contacts = [{"contact_id": each, "email": "", "vendor": "acme"} for each in crm.add_contacts(120)]
    sandbox.post_many("/api/enrich", contacts)
    write()
    assert [len(call.json["inputs"]) for call in sandbox.hubspot.calls("/batch/update")] == [100, 20]


def test_result_follows_a_merge_and_the_survivor_is_not_bought_again(sandbox, add_vendor, crm, lead, ask):
    add_vendor()
    ask(lead)
    survivor = crm.merge(crm.add_contact("m.oduya@larkfield-freight.com"), lead, new_id=True)
    drain(sandbox)
    ask(survivor), ask(lead)
    drain(sandbox)

    assert crm.contact(survivor)["jobtitle"] == "Head of Ops"
    assert Job.objects.get().contact_id == survivor and len(sandbox.vendor.purchases) == 1


def test_deleted_contact_ends_its_job_and_its_waiting_action(sandbox, add_vendor, crm, lead, later):
    add_vendor()
    sandbox.hubspot.engine.enroll(sandbox.hubspot.workflows.add(enrich("acme", wait=True)), [lead])
    crm.delete(lead)
    later(seconds=4)
    drain(sandbox)
    assert Job.objects.get().problem == Problem.CONTACT_DELETED
    assert sandbox.hubspot.completions.log[0].outputs["enrichment_status"] == "skipped"


def test_a_vendors_time_unit_is_found_once_and_holds(sandbox, add_vendor, crm, lead, ask):
    crm.define("born", "date")
    add_vendor(mappings=[{"path": "title", "property": "born", "overwrite": True}])
    second = crm.add_contact("tomas@larkfield-freight.com")
    sandbox.vendor.people[EMAIL] = Person(title="631152000000")
    sandbox.vendor.people["tomas@larkfield-freight.com"] = Person(title="34560000000")

    for contact in (lead, second):
        ask(contact)
        drain(sandbox)

    assert [crm.contact(each)["born"] for each in (lead, second)] == ["1990-01-01", "1971-02-05"]
