"""Work that the release began is finished, and what it counted still counts."""

from datetime import timedelta

from tests.upgrade.installation import text_of
from tests.upgrade.outside import RECORDED

IDS = {properties["email"]: contact_id for contact_id, properties in RECORDED["contacts"].items()}


def mailed(sandbox, *, after=0):
    """Who was mailed since the upgrade, leaving out the first so many."""
    return sorted(email.address.partition("@")[0] for email in sandbox.hubspot.mail.sent[after:])


def enrollment_of(sandbox, address):
    [enrollment] = [each for each in sandbox.hubspot.engine.enrollments if each.object_id == IDS[address]]
    return enrollment


def ask(sandbox, address, gate="nurture"):
    """The gate's reason. A stranger gets an id of their own."""
    contact_id = IDS.get(address) or sandbox.hubspot.crm.add_contact(address)
    return sandbox.post("/api/gate", contact_id=contact_id, email=address, gate=gate).json["reason"]


def test_each_hold_lasts_until_its_cause_has_gone_and_then_ends_once(sandbox, workers, operator, clock):
    sandbox.vendor.finish_jobs()
    workers.run(until=lambda: len(mailed(sandbox)) >= 2)
    assert mailed(sandbox) == ["failing", "releasing"]
    assert enrollment_of(sandbox, "discarded@bulk.example").outputs["reason"] == "discarded"

    for gate in ("offers", "nurtrue"):
        operator.confirm(operator.find("Gates", gate, "Resume"))
    enrollment_of(sandbox, "parked@example.com").workflow.edit(isEnabled=True)
    clock.shift(timedelta(hours=1))
    workers.run(until=lambda: len(mailed(sandbox)) >= 5)
    assert mailed(sandbox, after=2) == ["parked", "paused", "typo"]

    clock.shift(timedelta(days=7))  # Past the gate's cap and the frequency cap.
    workers.run(until=lambda: len(mailed(sandbox)) >= 8)
    assert mailed(sandbox, after=5) == ["frequent", "queued1", "queued2"]

    operator.confirm(operator.post(operator.find("Triage"), {"release": ""}).url)
    workers.run(until=lambda: len(mailed(sandbox)) >= 10)
    assert mailed(sandbox, after=8) == ["quarantined1", "quarantined2"]
    assert sandbox.hubspot.engine.states["blocked"] == 0
    assert {completion.verdict for completion in sandbox.hubspot.completions.log} == {"applied"}


def test_the_caps_count_the_old_sends(sandbox):
    assert ask(sandbox, "newcomer@example.com", "newsletter") == "rate_limited"
    assert ask(sandbox, "frequent@example.com") == "frequency_capped"
    assert ask(sandbox, "sent1@example.com") == "ok"


def test_a_raised_cap_has_room_for_the_difference_only(sandbox, workers, configure):
    configure('[[gate]]\nkey = "newsletter"\ncaps = ["3/1d"]')

    workers.run(until=lambda: "queued1" in mailed(sandbox))
    workers.run()

    assert "queued2" not in mailed(sandbox)


def test_the_open_incident_holds_new_arrivals(sandbox, clock):
    hubspot = sandbox.hubspot
    clock.shift(timedelta(hours=1))  # The threshold's own window is long past.

    [late] = hubspot.engine.enroll(hubspot.workflows.by_id["1650000001"], hubspot.crm.add_contacts(1))

    assert (late.is_blocked, mailed(sandbox)) == (True, [])


def test_the_suppressed_and_the_erased_are_refused(sandbox):
    names = ["unsubscribed", "bounced", "typed", "imported", "erased"]
    addresses = [*(f"{name}@example.com" for name in names), "anyone@rival.example"]

    assert {each: ask(sandbox, each) for each in addresses} == dict.fromkeys(addresses, "suppressed")
    erased = {"contact_id": IDS["erased@example.com"], "email": "renamed@example.com", "gate": "nurture"}
    assert sandbox.post("/api/gate", **erased).json["reason"] == "suppressed"


def test_a_waiting_file_can_be_imported_and_an_imported_one_undone(sandbox, workers, operator):
    assert ask(sandbox, "previewed@example.com") == "ok"
    assert "not an address" in operator.read("Suppression files", "waiting.csv")

    operator.confirm(operator.find("Suppression files", "waiting.csv", "Import"))
    operator.confirm(operator.find("Suppression files", "leavers.csv", "Undo"))
    workers.run()

    assert ask(sandbox, "PREVIEWED@example.com", "digest") == "suppressed"
    assert ask(sandbox, "imported@example.com") == "ok"


def test_the_vendor_is_called_with_its_stored_key_and_nobody_is_bought_twice(sandbox, workers):
    waiting = [enrollment_of(sandbox, f"{name}@example.com") for name in ("submitted", "unsent")]
    bought = {"contact_id": IDS["bought@example.com"], "email": "bought@example.com", "vendor": "acme"}
    assert sandbox.post("/api/enrich", **bought).ok

    sandbox.vendor.finish_jobs()
    sandbox.settle()
    workers.run(until=lambda: all(each.is_finished for each in waiting))

    assert [purchase.email for purchase in sandbox.vendor.purchases] == ["unsent@example.com"]
    assert {tuple(job.callback_statuses) for job in sandbox.vendor.jobs.values()} == {(200,)}
    assert [sandbox.hubspot.crm.contact(each.object_id)["jobtitle"] for each in waiting] == [
        "Head of Ops"
    ] * 2


def test_the_import_goes_on_from_its_page_and_runs_again_on_its_schedule(sandbox, workers, clock):
    caller, events = enrollment_of(sandbox, "organizer@example.com"), sandbox.events

    workers.run(until=lambda: caller.is_finished)

    written = [write.properties["email"] for write in sandbox.hubspot.crm.writes if write.created]
    assert sorted(written) == sorted(f"registrant{number}@harbour-events.com" for number in range(5, 20))
    assert [request.query["offset"] for request in events.requests] == ["10", "15"]
    assert (caller.outputs["status"], caller.outputs["recordsOutput"]) == ("completed", "20")

    events.rows.add(email="latecomer@example.com")
    clock.shift(timedelta(days=1))
    workers.run(until=lambda: sandbox.hubspot.crm.contacts.find("latecomer@example.com", "email"))
    assert "since" in events.requests[-1].query


def test_an_alert_is_not_sent_again_and_ends_with_its_trouble(sandbox, workers, operator):
    def is_open(title):
        return title in text_of(operator.open(operator.find("Alerts") + "?state=open").text)

    stale, unknown_gate = "The suppression list has not been updated", "named an unknown gate"
    assert [is_open(title) for title in (stale, unknown_gate, "Threshold crossed")] == [True] * 3
    assert [is_open(title) for title in ("out of credits", "acne")] == [False] * 2

    workers.run(until=lambda: not is_open(stale))
    assert is_open(unknown_gate)
    operator.confirm(operator.find("Gates", "nurtrue", "Resume"))
    operator.confirm(operator.find("Alerts", "minutes: Lead nurture", "Deal with it", "Resolve"))
    workers.run(until=lambda: not (is_open(unknown_gate) or is_open("Threshold crossed")))

    titles = {text.splitlines()[0] for text in RECORDED["slack"]}
    assert [text for text in sandbox.slack.texts if text.splitlines()[0] in titles] == []
