"""Cvent: an event picked by name, its registrants only, within the day's quota."""

from datetime import timedelta

import pytest
from django.db.models import F
from django.urls import reverse

from core.connections.limiter import redis
from core.connections.presets import presets_for
from paging import alerts
from paging.models import CountedCall, Source
from paging.sections import SOURCES
from paging.services import runs
from paging.services.preview import preview
from tests.harness.pages import OpenForm
from tests.paging.conftest import address, addresses, counts, emails, finish, pull, start, work_on


@pytest.fixture
def summit(sandbox):
    sandbox.cvent.fill(2, sandbox.cvent.add_event("Summit", "2026-03-01T09:00:00Z"), domain="quay-events.com")
    return sandbox.cvent.add_event("Summit")


@pytest.fixture
def add_cvent(sandbox, add_source, summit, monkeypatch):
    cvent = sandbox.cvent
    monkeypatch.setenv("CVENT_SECRET", cvent.api_key)

    def add(key="summit", **table):
        signed_in = {"base_url": cvent.url, "client_id": cvent.client_id, "secret_env": "CVENT_SECRET"}
        SOURCES.apply({"key": key, "preset": "cvent", "variables": {"event_id": summit}} | signed_in | table)
        return Source.objects.get(key=key)

    return add


def pick(client, source):
    return OpenForm.at(client, reverse("admin:paging_source_choose_event", args=[source.pk]))


def option(page, label):
    return {text: value for value, text in page.response.context["form"].fields["event"].widget.choices}[
        label
    ]


def test_the_regions_differ_only_in_their_address():
    america, europe = (presets_for(Source)[name] for name in ("cvent", "cvent-europe"))

    assert europe.settings == america.settings | {"base_url": "https://api-platform-eur.cvent.com/ea"}
    assert europe.events == america.events


def test_region_id_and_secret_then_an_event_by_name(sandbox, add_source, summit, client_as):
    cvent, admin = sandbox.cvent, client_as("Administrator")
    cvent.fill(3, summit)
    signed_in = {"client_id": cvent.client_id, "secret": cvent.api_key, "base_url": cvent.url}
    admin.post(reverse("admin:paging_source_add"), {"preset": "cvent-europe", "key": "summit"} | signed_in)
    source = Source.objects.get()

    page = pick(admin, source)
    done = page.submit(event=option(page, "Summit, 2027-03-01, EV1"))

    assert "summit reads Summit, 2027-03-01, EV1" in done.text
    run = pull(source)
    assert (run.state, emails(sandbox)) == ("completed", addresses(3))
    assert "of summit (Summit, 2027-03-01, EV1)" in admin.get(run.url).text
    assert [(call.path, call.status) for call in cvent.requests] == [
        ("/oauth2/token", 200),
        ("/events", 200),
        ("/attendees", 200),
    ]


def test_a_stale_page_does_not_undo_anothers_choice(sandbox, add_cvent, summit, client_as):
    sandbox.cvent.limits, sandbox.cvent.quirks.largest_page = [], 1
    source = add_cvent(limits=[], variables={"event_id": ""})
    stale = pick(client_as("Administrator"), source)
    add_cvent()

    assert "Someone else chose" in stale.submit(event=option(stale, "Summit, 2026-03-01, EV0")).text
    assert Source.objects.get().variables == {"event_id": summit}


def test_its_fields_can_be_mapped_before_a_run_has_created_the_status(sandbox, add_cvent, summit, client_as):
    sandbox.cvent.fill(2, summit)
    source = add_cvent()
    before = SOURCES.export(source)
    page = OpenForm.at(
        client_as("Administrator"), reverse("admin:paging_source_map_fields", args=[source.pk])
    )

    assert "Saved what summit writes" in page.submit(save="1").text
    assert SOURCES.export(Source.objects.get()) == before


def test_a_missing_scope_is_named_on_the_sources_page(sandbox, add_cvent, client_as):
    sandbox.cvent.scopes = {"event/attendees:read"}

    assert "could not be listed. HTTP 403" in pick(client_as("Administrator"), add_cvent()).text


def test_invitees_are_left_out_and_a_guest_gives_way_to_the_registrant(sandbox, add_cvent, summit):
    cvent, crm = sandbox.cvent, sandbox.hubspot.crm
    cvent.limits, cvent.quirks.largest_page = [], 2
    rows = cvent.fill(8, summit)
    rows.edit(0, guest=True, email=address(7), first_name="Guest")  # Three pages before the registrant.
    rows.edit(1, guest=True)
    for number, status in enumerate(["No Response", "Visited", "Declined", "Cancelled"], start=2):
        rows.edit(number, status=status)
    rows.edit(6, testRecord=True)
    source = add_cvent(limits=[])

    assert counts(pull(source)) == {"created": 2, "skipped": 6}
    rows.edit(1, deletedGuest=True)
    rows.edit(7, status="Cancelled")
    assert pull(source).updated == 2

    assert emails(sandbox) == {address(1), address(7)}
    assert "Guest" not in str(crm.writes)
    assert {crm.contact(email)["event_registration_status"] for email in emails(sandbox)} == {"Cancelled"}
    assert "after" in cvent.requests[-1].query


def test_the_daily_quota_is_kept_though_redis_is_emptied(sandbox, add_cvent, summit):
    cvent = sandbox.cvent
    cvent.limits, cvent.quirks.largest_page = [], 2
    cvent.fill(9, summit).edit(0, guest=True)
    run = work_on(start(add_cvent(limits=["3/1d"])))

    redis().flushall()
    work_on(run)
    with pytest.raises(runs.CannotStart, match="3 per day"):
        preview(source=add_cvent("another", limits=["3/1d"]), variables={})
    alerts.allowance_spent.check()

    assert (run.state, len(cvent.calls("/attendees"))) == ("running", 3)
    assert run.due_at - run.started_at > timedelta(hours=23)
    assert "3 per day" in alerts.allowance_spent.open_alerts().get().detail

    CountedCall.objects.update(made_at=F("made_at") - timedelta(hours=25))
    cvent.expire_access_tokens()
    assert (finish(run).state, emails(sandbox)) == ("completed", addresses(9))
    assert CountedCall.objects.count() == 2


def test_a_quota_that_others_have_spent_is_waited_out(sandbox, add_cvent):
    sandbox.cvent.daily_quota = 1

    run = work_on(start(add_cvent()))

    assert (run.state, len(sandbox.cvent.calls(status=429))) == ("running", 1)
    assert run.due_at - run.started_at >= timedelta(hours=1)


def test_a_dead_page_token_starts_the_listing_over(sandbox, add_cvent, summit):
    cvent = sandbox.cvent
    cvent.quirks.largest_page = 2
    cvent.fill(3, summit)
    cvent.on_request = lambda request: len(cvent.requests) == 3 and cvent.expire_page_tokens()

    assert (counts(pull(add_cvent())), cvent.throttled) == ({"created": 3}, 0)
