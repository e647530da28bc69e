"""Each preset against the sandbox's rendering of that vendor's documented answers."""

import pytest

from enrichment.models import Job, Pause, Problem, State
from enrichment.services import health
from tests.enrichment.conftest import STAND_INS
from tests.enrichment.helpers import call_vendors, drain

PRESETS = ["async-queue", "apollo", "pdl", "hunter", "dropcontact", "fullenrich"]
LINKEDIN = "linkedin.com/in/mira-example"


@pytest.fixture(params=PRESETS)
def preset(request):
    return request.param


@pytest.fixture
def stand_in(sandbox, preset):
    return getattr(sandbox, STAND_INS.get(preset, preset))


def test_match_and_no_match(sandbox, add_vendor, preset, stand_in, crm, lead, ask, later):
    add_vendor(preset)
    stranger = crm.add_contact("nobody@larkfield-freight.com")
    stand_in.people["nobody@larkfield-freight.com"] = None
    ask(lead), ask(stranger)
    call_vendors()
    later(seconds=31)
    drain(sandbox)

    contact = crm.contact(lead)
    assert (contact["jobtitle"], contact["company"]) == ("Head of Ops", "Larkfield")
    assert preset == "async-queue" or contact["hs_linkedin_url"] in (
        f"https://{LINKEDIN}",
        f"https://www.{LINKEDIN}",
    )
    assert contact["enrichment_status"] == "complete"
    assert crm.contact(stranger)["enrichment_status"] == "no_match"
    assert not Job.objects.exclude(problem="").exists()


def test_bad_key_pauses_and_alerts_once(sandbox, add_vendor, preset, stand_in, crm, ask, work):
    vendor = add_vendor(preset)
    stand_in.api_key = "another-key"
    for contact_id in crm.add_contacts(3):
        ask(contact_id)
    call_vendors()
    calls = len(stand_in.requests)
    call_vendors()
    work("core.deliver_alerts")

    vendor.refresh_from_db()
    assert vendor.pause == Pause.BAD_KEY and len(stand_in.requests) == calls
    assert len(sandbox.slack.texts) == 1 and "key refused" in sandbox.slack.texts[0]
    assert set(Job.objects.values_list("state", "failures", "credits")) == {(State.QUEUED, 0, 0)}


def test_no_credits_pauses_and_the_job_is_bought_after_resuming(
    sandbox, add_vendor, preset, stand_in, crm, lead, ask, later
):
    vendor = add_vendor(preset)
    stand_in.credits = 0
    ask(lead)
    drain(sandbox), drain(sandbox)
    vendor.refresh_from_db()
    assert (vendor.pause, Job.objects.get().state) == (Pause.NO_CREDITS, State.QUEUED)

    stand_in.credits = 5
    health.resume(vendor=vendor)
    call_vendors()
    later(seconds=31)
    drain(sandbox)
    assert crm.contact(lead)["enrichment_status"] == "complete" and len(stand_in.purchases) == 1


def test_rate_limit_holds_every_job_and_spends_no_attempt(add_vendor, preset, stand_in, crm, ask):
    add_vendor(preset, max_concurrency=1)
    stand_in.limits = [(0, 60)]
    for contact_id in crm.add_contacts(3):
        ask(contact_id)
    call_vendors(), call_vendors()

    assert len(stand_in.requests) == 1
    assert set(Job.objects.values_list("state", "failures", "vendor__pause")) == {(State.QUEUED, 0, "")}


@pytest.mark.parametrize(
    ("preset", "quirks"),
    [
        ("async-queue", {}),
        ("dropcontact", {}),
        ("fullenrich", {}),
        ("fullenrich", {"pending_is_an_error": True}),
    ],
)
def test_pending_is_polled_until_it_is_ready(
    sandbox, add_vendor, preset, stand_in, quirks, crm, lead, ask, later
):
    add_vendor(preset, mode="poll", poll_interval="1m")
    vars(stand_in).update(quirks, processing_time=90)
    ask(lead)
    for _ in range(3):
        drain(sandbox)
        later(seconds=61)

    assert [request.method for request in stand_in.requests] == ["POST", "GET", "GET"]
    assert crm.contact(lead)["enrichment_status"] == "complete"


def test_dropcontact_callback_needs_no_poll(sandbox, add_vendor, crm, lead, ask):
    add_vendor("dropcontact", mode="callback")
    ask(lead)
    drain(sandbox)
    assert crm.contact(lead)["jobtitle"] == "Head of Ops" and len(sandbox.dropcontact.requests) == 1


def test_dropcontact_can_reject_a_record_inside_a_success(sandbox, add_vendor, lead, ask):
    add_vendor("dropcontact")
    sandbox.dropcontact.rejected_emails.add("mira@larkfield-freight.com")
    ask(lead)
    drain(sandbox)
    job = Job.objects.get()
    assert (job.state, job.problem, job.credits) == (State.FAILED, Problem.VENDOR_REFUSED, 0)


def test_fullenrich_callback_with_a_wrong_signature_is_refused(sandbox, add_vendor, lead, ask):
    add_vendor("fullenrich")
    sandbox.fullenrich.signs_wrongly = True
    ask(lead)
    drain(sandbox)
    [sent] = sandbox.fullenrich.jobs.values()
    assert sent.callback_statuses[0] == 401 and Job.objects.get().state == State.WAITING


def test_apollo_matches_by_name_when_there_is_no_address(sandbox, add_vendor, crm):
    add_vendor("apollo", business_emails_only=False)
    sandbox.apollo.no_match_is_null = True
    sandbox.apollo.people["no body"] = None
    for first, last in (("Mira", "Oduya"), ("No", "Body"), ("", "")):
        contact_id = crm.add_contact(firstname=first, lastname=last, company="Larkfield")
        sandbox.post("/api/enrich", contact_id=contact_id, email="", vendor="acme")
    drain(sandbox)
    assert [job.state for job in Job.objects.order_by("pk")] == [
        State.COMPLETE,
        State.NO_MATCH,
        State.SKIPPED,
    ]


def test_hunter_opt_out_is_never_retried(sandbox, add_vendor, lead, ask):
    add_vendor("hunter")
    sandbox.hunter.opted_out.add("mira@larkfield-freight.com")
    for _ in range(2):
        ask(lead)
        drain(sandbox)
    assert len(sandbox.hunter.requests) == 1
