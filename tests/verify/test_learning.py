"""Where the account differs and there is a safe alternative, Spillway takes it."""

from datetime import timedelta

import pytest
from django.utils import timezone

from portal import crm
from portal.client import HubSpot, Lane
from portal.models import Account
from sandbox.hubspot import gate, send_email
from tests.verify.conftest import ended
from throttling.models import Gate
from throttling.services.gates import hold_everything, resume_everything


@pytest.fixture
def release(hubspot, work, clock):
    """Holds that many contacts, and lets them go five seconds later."""

    def run(count):
        Gate.objects.create(key="nurture")
        hold_everything()
        workflow = hubspot.workflows.add(gate("nurture"), send_email())
        hubspot.engine.enroll(workflow, hubspot.crm.add_contacts(count))
        resume_everything()
        hubspot.requests.clear()
        for seconds in (5, 120):
            clock.shift(seconds)
            work("throttling.release_holds")

    return run


@pytest.mark.parametrize(("is_tested", "emails"), [(False, 0), (True, 3)])
def test_releases_wait_longer_where_early_ones_are_lost(hubspot, verify, release, is_tested, emails):
    hubspot.completions.early_within = 30
    if is_tested:
        verify(until=ended("quick_release"))

    release(3)

    assert len(hubspot.mail.sent) == emails


def test_releases_go_in_batches_that_hubspot_takes(hubspot, verify, release):
    hubspot.completions.batch_limit = 30
    verify(until=ended("batch_size"))

    release(60)

    assert (len(hubspot.mail.sent), hubspot.calls("/complete", status=400)) == (60, [])


def test_events_are_read_further_back_where_they_come_late(hubspot, verify, work, clock):
    hubspot.mail.lag = 1800
    verify(
        until=ended("events_lag"),
        meanwhile=lambda: hubspot.mail.send("ada@example.org", at=timezone.now().timestamp() - 1800),
    )

    for _ in range(2):
        clock.shift(60)
        work("throttling.read_sends")

    last = [each for each in hubspot.calls("/events") if each.query.get("eventType") == "SENT"][-1]
    assert last.at - int(last.query["startTimestamp"]) / 1000 > 1800


@pytest.mark.parametrize(("behaviour", "calls"), [("updates", 1), ("clears_the_rest", 2)])
def test_imports_skip_the_look_up_only_where_upserts_are_safe(hubspot, verify, behaviour, calls):
    Account.objects.update_or_create(defaults={"upserts_by_email": behaviour != "updates"})
    hubspot.objects.upsert_of_known_email = behaviour
    verify(until=ended("partial_upsert"))
    ada = hubspot.crm.add_contact("ada@example.org", jobtitle="Buyer")
    hubspot.requests.clear()

    crm.upsert(HubSpot(Lane.BULK), "contacts", {"ada@example.org": {"city": "Leeds"}}, id_property="email")

    assert len(hubspot.requests) == calls
    assert hubspot.crm.contact(ada).items() >= {"jobtitle": "Buyer", "city": "Leeds"}.items()


def test_a_later_test_undoes_what_no_longer_holds(hubspot, verify):
    Account.objects.update(block_grace=timedelta(minutes=2), completion_batch=5)

    verify(until=ended("batch_size"))

    assert Account.objects.values_list("block_grace", "completion_batch").get() == (None, None)
