"""Limits, a bad token, a missing scope and a forbidden object: each is told apart, and each passes."""

from datetime import timedelta

import pytest
import time_machine
from django.core.cache import cache
from django.utils import timezone

from core.connections.limiter import redis
from core.models import Alert
from portal import access, alerts, crm, lists, scopes
from portal.client import Api, Denied, Forbidden, HubSpot, Lane, MissingScope, Unavailable
from portal.models import Account
from sandbox import faults
from sandbox.hubspot import gate, send_email
from sandbox.hubspot import scopes as sandbox_scopes
from tests.paging.factories import SourceFactory
from throttling.models import Gate
from throttling.services.gates import hold_everything, resume_everything

DETAILS = Api.ACCOUNT.path("details")
SEARCH = Api.OBJECTS.path("contacts", "search")
QUERY = {"filterGroups": [], "properties": [], "limit": 1}


@pytest.fixture
def hubspot(sandbox):
    return HubSpot(Lane.SAFETY, patience=0)


@pytest.fixture(params=["granular", "required_scopes", "category_only", "no_category"])
def any_wording(request, sandbox):
    sandbox.hubspot.refusal_wording = request.param


def open_alerts():
    return list(Alert.objects.filter(cleared_at=None).values_list("title", flat=True))


def let_pauses_run_out():
    """They expire by Redis's clock, which a test cannot move."""
    for key in redis().keys("spillway:pause:hubspot*"):
        assert redis().ttl(key) <= 180
        redis().delete(key)
    cache.clear()


def test_a_spent_daily_allowance_alerts_at_once_and_is_tried_again_in_minutes(sandbox, work):
    Account.objects.update_or_create(defaults={"time_zone": "Asia/Tokyo"})
    hubspot = HubSpot(Lane.SAFETY, patience=0)
    sandbox.hubspot.used_by_other_apps = sandbox.hubspot.daily_limit
    tomorrow = timezone.localdate(timezone=hubspot.account.zone) + timedelta(days=1)

    for _ in range(2):
        with pytest.raises(Denied, match="daily API allowance") as refusal:
            hubspot.get(DETAILS)

    assert (refusal.value.wait <= 180, len(sandbox.hubspot.requests)) == (True, 1)
    assert open_alerts() == [
        f"HubSpot's daily API allowance is used up until 00:00 on {tomorrow:%a %d %b} (Asia/Tokyo)"
    ]

    let_pauses_run_out()
    work("portal.sync_account")
    assert (len(open_alerts()), Alert.objects.count(), len(sandbox.hubspot.requests)) == (1, 1, 2)

    sandbox.hubspot.used_by_other_apps = 0
    let_pauses_run_out()
    work("portal.sync_account")
    assert open_alerts() == []
    assert HubSpot(Lane.BULK, patience=0).get(DETAILS)


def test_held_contacts_wait_out_a_spent_allowance_whose_alert_outlives_dismiss(
    transactional_db, sandbox, work
):
    hubspot = sandbox.hubspot
    Gate.objects.create(key="nurture")
    hold_everything()
    hubspot.engine.enroll(hubspot.workflows.add(gate("nurture"), send_email()), hubspot.crm.add_contacts(3))
    resume_everything()
    hubspot.used_by_other_apps = hubspot.daily_limit

    def release(*, after):
        let_pauses_run_out()
        with time_machine.travel(timezone.now() + after):
            work("throttling.release_holds", "portal.sync_account")
        return len(hubspot.mail.sent), open_alerts()

    sent, [title] = release(after=timedelta(seconds=5))
    assert (sent, "daily API allowance" in title) == (0, True)
    Alert.objects.clear()
    assert release(after=timedelta(minutes=4)) == (0, [title])
    sent, [next_day] = release(after=timedelta(days=1))
    assert (sent, next_day != title) == (0, True)

    hubspot.used_by_other_apps = 0
    assert release(after=timedelta(days=1, minutes=4)) == (3, [])


def test_bulk_work_says_why_it_waits_and_resumes_when_the_allowance_is_raised(sandbox, hubspot):
    sandbox.hubspot.used_by_other_apps = sandbox.hubspot.daily_limit // 2
    hubspot.get(DETAILS)
    with pytest.raises(Unavailable, match=r"50% or more of today's.* until 00:00"):
        HubSpot(Lane.BULK, patience=0).get(DETAILS)

    sandbox.hubspot.daily_limit *= 2
    let_pauses_run_out()

    assert HubSpot(Lane.BULK, patience=0).get(DETAILS)


@pytest.mark.parametrize("end", ["midnight", "raised", "spent"])
def test_waiting_bulk_work_has_one_alert_that_ends_by_itself(sandbox, hubspot, end):
    def titles():
        alerts.bulk_work_waiting.check()
        return open_alerts()

    sandbox.hubspot.used_by_other_apps = sandbox.hubspot.daily_limit // 2
    hubspot.get(DETAILS)
    assert titles() == []
    for _ in range(2):
        with pytest.raises(Unavailable):
            HubSpot(Lane.BULK, patience=0).get(DETAILS)
        [title] = titles()
    assert ("wait until 00:00" in title, Alert.objects.count()) == (True, 1)

    if end == "midnight":
        with time_machine.travel(timezone.now() + timedelta(days=1)):
            assert titles() == []
    elif end == "raised":
        sandbox.hubspot.daily_limit *= 2
        HubSpot(Lane.SAFETY).get(DETAILS)
        assert titles() == []
    else:
        sandbox.hubspot.used_by_other_apps = sandbox.hubspot.daily_limit
        with pytest.raises(Denied):
            hubspot.get(DETAILS)
        [title] = titles()
        assert "used up" in title


def test_a_429_from_search_pauses_only_search(sandbox, hubspot):
    sandbox.hubspot.search_limits = [(0, 1)]  # Another app uses it all.

    for _ in range(2):
        with pytest.raises(Unavailable):
            hubspot.post(SEARCH, QUERY)

    assert hubspot.get(DETAILS)
    assert [call.status for call in sandbox.hubspot.requests] == [429, 200]


def test_searches_keep_to_their_own_limit(sandbox):
    hubspot = HubSpot(Lane.BULK)

    for _ in range(7):
        hubspot.post(SEARCH, QUERY)

    assert (len(sandbox.hubspot.requests), sandbox.hubspot.throttled) == (7, 0)


@pytest.mark.parametrize(
    "fault", [faults.answer(401), faults.answer(403, {"category": "EXPIRED_AUTHENTICATION"})]
)
def test_a_refused_token_alerts_once_and_clears_when_it_works(sandbox, hubspot, work, fault):
    work("portal.sync_account")
    sandbox.hubspot.fail(fault, times=2)

    for _ in range(2):
        with pytest.raises(Denied):
            hubspot.get(DETAILS)
    assert open_alerts() == ["HubSpot refuses the token"]

    work("portal.sync_account")
    assert open_alerts() == []


def test_one_forbidden_workflow_raises_no_alert(sandbox, hubspot, any_wording):
    flow = sandbox.hubspot.workflows.add(send_email())
    flow.is_readable = False

    with pytest.raises(Forbidden):
        hubspot.get(Api.FLOWS.path("flows", flow.id))

    assert not Alert.objects.exists()


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", Api.LISTS.path("77")),
        ("PUT", Api.LISTS.path("77", "memberships", "add")),
        ("GET", Api.OBJECTS.path("contacts", "77")),
        ("POST", Api.OBJECTS.path("contacts", "batch", "update")),
    ],
)
def test_one_forbidden_list_or_record_raises_no_alert(sandbox, hubspot, method, path):
    for body in ({"category": "MISSING_SCOPES"}, {"message": "Not this one"}):
        sandbox.hubspot.fail(faults.answer(403, body), path=path)
        with pytest.raises(Forbidden):
            hubspot.request(method, path)

    assert not Alert.objects.exists()


def test_a_list_is_not_blamed_for_a_missing_scope(sandbox, hubspot, any_wording):
    sandbox.hubspot.scopes.remove("crm.lists.read")

    with pytest.raises(MissingScope):
        lists.find(hubspot, "77")

    assert open_alerts() == ["The HubSpot token lacks a scope: crm.lists.read"]


def test_a_403_that_cannot_be_told_apart_is_tried_again(sandbox, hubspot):
    sandbox.hubspot.fail(faults.answer(403), path=Api.LISTS.path("77"))

    with sandbox.hubspot.outage(path=Api.LISTS.path("0")), pytest.raises(Unavailable):
        lists.find(hubspot, "77")

    assert not Alert.objects.exists()


@pytest.mark.parametrize("object_type", ["deals", "line_items"])
def test_a_scope_alert_ends_with_the_source_that_needed_it(sandbox, hubspot, work, object_type):
    def review(*, minutes):
        with time_machine.travel(timezone.now() + timedelta(minutes=minutes)):
            work("portal.sync_account", "console.review_scopes")
        return len(open_alerts())

    source = SourceFactory(object_type=object_type)
    with sandbox.hubspot.outage(faults.answer(403), path=f"/{object_type}"):
        with pytest.raises(MissingScope):
            hubspot.get(Api.PROPERTIES.path(object_type))
        assert review(minutes=5) == 1

        source.delete()
        assert (review(minutes=1), review(minutes=5)) == (1, 0)


def test_a_proxys_403_page_is_an_outage(sandbox, hubspot):
    sandbox.hubspot.fail(faults.html(403))

    with pytest.raises(Unavailable) as outage:
        hubspot.get(DETAILS)

    assert (isinstance(outage.value, Denied), open_alerts()) == (False, [])


def test_a_missing_scope_alerts_once_until_it_is_back(sandbox, hubspot, work, any_wording):
    sandbox.hubspot.scopes.remove("automation")
    sandbox.hubspot.completions.empty_status = 500

    for path in (Api.FLOWS.path("flows"), Api.WORKFLOWS_V3.path("workflows")):
        with pytest.raises(MissingScope):
            hubspot.get(path)
        work("portal.sync_account")
    assert (open_alerts(), Alert.objects.count()) == (["The HubSpot token lacks a scope: automation"], 1)

    sandbox.hubspot.scopes.add("automation")
    work("portal.sync_account")
    assert open_alerts() == []


def test_a_scope_that_cannot_be_tried_leaves_no_other_alert_standing(sandbox, hubspot, work):
    alerts.report_scope(scopes.CONTENT, "")
    alerts.report_token("")

    with sandbox.hubspot.outage(faults.server_error(), path="/email"):
        work("portal.sync_account")

    assert open_alerts() == ["The HubSpot token lacks a scope: content"]


@pytest.mark.parametrize(
    ("object_type", "advice"),
    [
        ("contacts", "In Setup, download"),
        ("deals", "In Setup, tick Deals, download"),
        ("2-1001", "tick Custom objects"),
        ("line_items", "Add the scopes for “line_items” to app-hsmeta.json"),
    ],
)
def test_the_advice_on_a_missing_scope_leads_to_a_project_that_has_it(object_type, advice):
    [scope] = scopes.needed_by("GET", Api.PROPERTIES.path(object_type))

    assert advice in scope.how_to_grant


def test_an_association_names_the_scope_of_the_side_that_lacks_it(sandbox, hubspot, work, any_wording):
    records = sandbox.hubspot.crm
    contact, event = records.add_contact(), records.add("events")

    result = crm.associate(hubspot, "contacts", [contact], to_type="2-1001", to_id=event)[contact]
    work("portal.sync_account")

    assert result.status is crm.Status.RETRY
    assert open_alerts() == ["The HubSpot token lacks a scope: crm.objects.custom.write"]

    sandbox.hubspot.scopes.add("crm.objects.custom.write")
    work("portal.sync_account")
    assert open_alerts() == []


def test_each_scope_can_be_tried_without_changing_anything(sandbox):
    hubspot = HubSpot(Lane.SAFETY, alerts=False)

    for scope in scopes.needed_for(["companies", "deals", "tickets", "2-1001"]):
        sandbox.hubspot.scopes = set(sandbox_scopes.KNOWN - {scope.name})
        assert access.is_refused(hubspot, scope), scope
        sandbox.hubspot.scopes = {scope.name}
        assert not access.is_refused(hubspot, scope), scope

    assert (sandbox.hubspot.crm.writes, sandbox.hubspot.completions.log) == ([], [])
