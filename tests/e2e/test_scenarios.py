"""The demo's scenarios, smaller, through real HTTP, Celery, PostgreSQL and Redis."""

from rehearsal.display import Display
from rehearsal.scenarios import BlowOut, EventImport, LeadBurst
from rehearsal.stage import configure
from tests.harness import wait_until


def wrong(results):
    return [result.text for result in results if not result.is_right]


def play(scenario, count):
    configure([scenario])
    return scenario.play(count, Display().wait)


def test_a_blow_out_is_held_after_the_threshold_with_one_alert(sandbox, stack):
    assert wrong(play(BlowOut(sandbox), 1000)) == []
    assert len(sandbox.hubspot.mail.sent) == 200
    assert sandbox.hubspot.engine.states["blocked"] == 800
    assert len(sandbox.slack.messages) == 1


def test_a_burst_of_leads_is_paid_for_once_within_the_vendors_limits(sandbox, stack):
    assert wrong(play(LeadBurst(sandbox), 300)) == []
    assert len(sandbox.hubspot.engine.executions) == 321
    assert len(sandbox.vendor.purchases) == 300


def test_an_event_imported_twice_is_written_once(sandbox, stack):
    assert wrong(play(EventImport(sandbox), 450)) == []
    assert len(sandbox.hubspot.crm.contacts.records) == len(sandbox.hubspot.crm.writes) == 450


def test_backlogs_of_imports_and_enrichment_delay_neither_the_hold_nor_the_alert(sandbox, stack):
    blow_out, leads, event = BlowOut(sandbox), LeadBurst(sandbox), EventImport(sandbox)
    configure([blow_out, leads, event])
    # Slow enough that neither backlog can end before the test does.
    sandbox.vendor.latency = sandbox.events.latency = 2
    leads.feed(1000)
    event.feed(50_000)
    wait_until(lambda: sandbox.vendor.purchases and sandbox.events.requests)

    results = blow_out.play(2000, Display().wait)

    assert wrong(results) == []
    assert len(sandbox.vendor.purchases) < 1000
    assert event.left()
