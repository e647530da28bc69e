from datetime import timedelta

from django.utils import timezone

from console import erasure
from console.models import WebhookEvent
from enrichment.sections import VENDORS
from portal.contacts import Person
from throttling import people, retention
from throttling.models import Arrival, PastTotal
from throttling.services.hubspot_sends import SentEmail, record_hubspot_sends


def verdict(email):
    return people.verdict(
        person=people.identify(person=Person(emails=frozenset([email]))), now=timezone.now()
    )


def test_verdict_tells_never_reached_from_allowed_from_confirmed(scene):
    scene.gate()
    assert verdict("c1@example.com").startswith("Never reached a gate")

    scene.ask()
    assert verdict("c1@example.com") == "Allowed Monday 09:00, but HubSpot has not confirmed sending it."

    scene.wait(minutes=2)
    record_hubspot_sends(sends=[SentEmail("e", "c1@example.com", timezone.now())])
    assert verdict("c1@example.com") == "Sent Monday 09:02: HubSpot confirmed it."


def test_verdict_says_why_not_and_when_eligible_again(scene):
    scene.gate()
    for _ in range(5):
        scene.wait(days=1)
        scene.ask()

    assert (
        verdict("c1@example.com")
        == "Not sent Saturday 09:00: four emails in seven days; eligible again Tuesday 09:00."
    )


def test_verdict_gives_a_queued_contact_its_turn(scene):
    scene.enroll(scene.gate(settings='caps = ["1/1h"]'), 3)

    assert verdict("p3@example.com") == (
        "Not sent yet, held since Monday 09:00: waiting its turn, expected Monday 11:00."
    )


def test_timeline_shows_the_hold_and_then_the_release(scene):
    scene.enroll(scene.gate(settings='caps = ["1/1h"]'), 2)
    scene.wait(minutes=61)

    entries = people.timeline(person=Person(emails=frozenset(["p2@example.com"])))

    assert [entry.title for entry in entries] == ["Allowed", "Held"]


def test_erasing_ends_a_hold_and_still_counts_the_send(scene):
    enrollments = scene.enroll(scene.gate(settings='caps = ["1/1h"]'), 2)

    people.erase(person=Person(emails=frozenset(["p1@example.com", "p2@example.com"])), now=timezone.now())
    scene.wait(seconds=4)

    assert scene.reasons(enrollments) == {"ok": 1, "suppressed": 1}
    assert set(Arrival.objects.values_list("contact_id", "email")) == {("", "")}
    assert scene.ask()["reason"] == "rate_limited"


def test_pruning_keeps_holds_and_what_caps_still_count(scene):
    scene.gate("yearly", 'caps = ["2/60d"]')
    for contact_id in "12":
        scene.ask(contact_id, gate="yearly")
        scene.wait(days=1)
    scene.wait(days=70)
    scene.ask("3", gate="yearly")
    scene.wait(days=20)
    scene.enroll(scene.gate(settings="paused = true"))
    scene.wait(days=20)

    retention.prune(before=timezone.now() - timedelta(days=7))

    assert sorted(Arrival.objects.values_list("email", flat=True)) == ["c3@example.com", "p1@example.com"]
    assert PastTotal.objects.count() == 2
    assert [scene.ask(each, gate="yearly")["reason"] for each in "45"] == ["ok", "rate_limited"]


def test_watch_only_gate_refuses_an_erased_person(scene):
    scene.gate(settings="watch_only = true")
    erasure.erase(person=Person().also(emails=["c1@example.com"]), now=timezone.now())

    assert (scene.ask("1")["reason"], scene.ask("2")["reason"]) == ("suppressed", "ok")


def test_merge_that_enrichment_reads_from_hubspot_reaches_the_gates_before_any_webhook(scene):
    scene.configure('[account]\nfrequency_cap = "1/7d"')
    workflow, (mailed, survivor) = scene.gate(), scene.contacts(2, "larkfield-freight.com")
    scene.enroll(workflow, [mailed])
    vendor = scene.sandbox.vendor
    VENDORS.create({"key": "acme", "preset": "async-queue", "base_url": vendor.url}, secret=vendor.api_key)
    scene.sandbox.post("/api/enrich", contact_id=mailed, vendor="acme")
    scene.hubspot.crm.merge(survivor, mailed)

    scene.work("enrichment.read_contacts")

    assert not WebhookEvent.objects.exists()
    assert scene.reasons(scene.enroll(scene.workflow("nurture"), [survivor])) == {"frequency_capped": 1}
