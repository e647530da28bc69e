import time
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from console import erasure
from core.models import Alert
from portal.contacts import Person
from sandbox import faults
from suppression import alerts, overview
from suppression.models import SuppressionEntry, SuppressionImport
from suppression.models.sync import ErasedContact
from suppression.services import edits, imports
from tests.suppression.conftest import READ_SENDS, SYNC
from tests.suppression.files import ADA, BEN, CY

MIRROR = ("suppression.mirror_lists", "throttling.mirror_capped")
SUPPRESSED, CAPPED = "Spillway: do not mail", "Spillway: at the frequency cap"


@pytest.fixture
def hubspot(sandbox, configure):
    configure("[suppression]\nmirror_suppressed = true\nmirror_capped = true")
    sandbox.hubspot.limits = []
    return sandbox.hubspot


def test_nothing_is_mirrored_by_default(sandbox, work, suppress):
    suppress(ADA)

    work(*MIRROR)

    assert not sandbox.hubspot.requests


def test_the_suppressed_and_the_capped_join_separate_lists_and_leave_when_it_ends(
    hubspot, work, time_machine
):
    ada, ben, cy = map(hubspot.crm.add_contact, (ADA, BEN, CY))
    hubspot.mail.unsubscribe(ADA)
    hubspot.mail.unsubscribe("no.contact@example.com")
    hubspot.mail.bounce(BEN)
    for hours in range(4):
        hubspot.mail.send(CY, at=time.time() - hours * 3_600)

    work(SYNC, READ_SENDS, *MIRROR)
    assert (hubspot.lists.named(SUPPRESSED).members, hubspot.lists.named(CAPPED).members) == (
        {ada, ben},
        {cy},
    )

    time_machine.move_to(timezone.now() + timedelta(days=31))
    work(*MIRROR)
    assert (hubspot.lists.named(SUPPRESSED).members, hubspot.lists.named(CAPPED).members) == ({ada}, set())


def test_a_forbidden_list_has_one_alert_that_names_it(hubspot, work, suppress, time_machine):
    def titles():
        time_machine.move_to(timezone.now() + timedelta(minutes=2))
        work(MIRROR[0], "portal.sync_account")
        alerts.list_forbidden.check()
        return list(Alert.objects.open().values_list("title", flat=True))

    hubspot.crm.add_contact(ADA)
    suppress(ADA)

    with hubspot.outage(faults.answer(403), path="/lists/2026-09/object-type-id"):
        assert titles() == titles() == [f"The HubSpot list “{SUPPRESSED}” cannot be updated"]

    assert (titles(), Alert.objects.count()) == ([], 1)


def test_a_domain_brings_all_its_contacts_and_later_ones_within_a_day(hubspot, work, suppress, time_machine):
    rivals = {
        *hubspot.crm.add_contacts(260, domain="rival.example"),
        hubspot.crm.add_contact("a@eu.rival.example"),
    }
    hubspot.crm.add_contact("a@arrival.example")
    suppress("@rival.example")

    work(*MIRROR)
    assert hubspot.lists.named(SUPPRESSED).members == rivals

    newcomer = hubspot.crm.add_contact("new@rival.example")
    time_machine.move_to(timezone.now() + timedelta(hours=25))
    work(*MIRROR)
    assert hubspot.lists.named(SUPPRESSED).members == {*rivals, newcomer}


def test_lost_answers_make_no_second_list_and_a_deleted_list_is_filled_again(
    hubspot, work, suppress, time_machine
):
    ada = hubspot.crm.add_contact(ADA)
    suppress(ADA)
    hubspot.fail(faults.server_error(after_effect=True), method="POST", path="/lists/")
    work(*MIRROR)
    time_machine.move_to(timezone.now() + timedelta(minutes=1))
    work(*MIRROR)
    assert (len(hubspot.lists.by_id), hubspot.lists.named(SUPPRESSED).members) == (2, {ada})

    hubspot.lists.by_id.clear()
    work(*MIRROR)

    assert hubspot.lists.named(SUPPRESSED).members == {ada}


@pytest.mark.parametrize("keeps_its_name", [False, True])
def test_a_list_that_hubspot_shows_as_deleted_comes_back_full(hubspot, work, suppress, keeps_its_name):
    hubspot.lists.deleted_keep_their_names = keeps_its_name
    ada = hubspot.crm.add_contact(ADA)
    suppress(ADA)
    work(*MIRROR)

    hubspot.lists.delete(hubspot.lists.named(SUPPRESSED).id)
    work(*MIRROR)

    assert hubspot.lists.named(SUPPRESSED).members == {ada}


def test_a_look_up_that_hubspot_rejects_alerts_and_holds_up_no_other(hubspot, work, suppress):
    ada, ben = hubspot.crm.add_contact(ADA), hubspot.crm.add_contact(BEN)
    suppress(f"{ADA}\n{BEN}\n@rival.example")
    hubspot.fail(faults.answer(400, {"message": "Invalid input"}), path="/batch/read")
    hubspot.fail(faults.answer(400, {"message": "Invalid filter"}), path="/search")

    work(*MIRROR)

    assert hubspot.lists.named(SUPPRESSED).members == {ada, ben}
    assert "@rival.example" in Alert.objects.get().detail


def test_the_alert_about_a_look_up_ends_when_it_works_and_comes_back(hubspot, work, suppress, time_machine):
    suppress("@rival.example")

    for is_rejected in (True, False, True):
        if is_rejected:
            hubspot.fail(faults.answer(400, {"message": "Invalid filter"}), times=1, path="/search")
        time_machine.move_to(timezone.now() + timedelta(hours=25))
        work(*MIRROR)
        assert Alert.objects.open().filter(kind="suppression.lookup").exists() == is_rejected


def test_a_list_that_hubspot_rejects_says_so_until_it_works(hubspot, work, time_machine):
    hubspot.fail(faults.answer(400, {"message": "Too many lists"}), times=1, method="POST", path="/lists/")

    for expected in (["HubSpot answered 400: Too many lists"], []):
        time_machine.move_to(timezone.now() + timedelta(minutes=1))
        work(*MIRROR)
        assert [line.detail for line in overview.hubspot_status() if line.level == "warning"] == expected


def test_a_list_that_is_up_to_date_is_not_written_to(hubspot, work, suppress):
    hubspot.crm.add_contact(ADA)
    suppress(f"{ADA}\n{BEN}")
    work(*MIRROR)
    earlier = len(hubspot.requests)

    work(*MIRROR)

    assert {request.method for request in list(hubspot.requests)[earlier:]} == {"GET"}


def test_a_sweep_after_no_change_does_not_compare_the_list(hubspot, work):
    hubspot.crm.add_contact(ADA)
    hubspot.mail.unsubscribe(ADA)
    work(SYNC, *MIRROR, SYNC)

    with CaptureQueriesContext(connection) as queries:
        work(*MIRROR)

    assert not [query for query in queries if "suppression_suppressionentry" in query["sql"]]


def test_each_kind_of_change_reaches_the_list_at_the_next_sweep(hubspot, work, suppress):
    ada, ben, cy = map(hubspot.crm.add_contact, (ADA, BEN, CY))
    work(*MIRROR)

    def members():
        work(imports.TASK, SYNC, *MIRROR)
        return hubspot.lists.named(SUPPRESSED).members

    suppress(ADA)
    assert members() == {ada}
    edits.suppress_by_hand(addresses=[BEN], note="", until=None, now=timezone.now())
    assert members() == {ada, ben}
    hubspot.mail.unsubscribe(CY, at=time.time() - 60)
    assert members() == {ada, ben, cy}
    imports.undo(list_import=SuppressionImport.objects.get())
    assert members() == {ben, cy}
    edits.lift(entries=SuppressionEntry.objects.filter(address=BEN), now=timezone.now())
    assert members() == {cy}
    hubspot.mail.resubscribe(CY)
    assert members() == set()


def test_a_person_erased_before_being_mirrored_joins_the_list_and_stays(
    hubspot, work, suppress, time_machine
):
    ada = hubspot.crm.add_contact(ADA)
    suppress(ADA)

    erasure.erase(person=Person(frozenset({ada}), frozenset({ADA})), now=timezone.now())
    work(*MIRROR)
    assert not ErasedContact.objects.exists()
    time_machine.move_to(timezone.now() + timedelta(days=2))
    work(*MIRROR)

    assert hubspot.lists.named(SUPPRESSED).members == {ada}
