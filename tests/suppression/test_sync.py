import time
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import given
from hypothesis import strategies as st

from core.models import Alert
from core.work import runner
from sandbox import faults
from suppression import overview
from suppression.models import SuppressionEntry
from suppression.rules.reasons import Change, SuppressionReason
from suppression.services import edits
from tests.suppression.conftest import READ_SENDS, SYNC, days_ago
from tests.suppression.files import ADA, BEN, CY, DAN


@pytest.fixture
def mail(sandbox):
    sandbox.hubspot.limits = []
    return sandbox.hubspot.mail


def test_the_whole_history_is_read_and_each_reason_lasts_as_long_as_it_should(mail, work, why):
    mail.unsubscribe(" Ada@Example.com", at=days_ago(900), subscription_id=7)
    mail.report_spam(BEN, at=days_ago(2_000))
    mail.bounce(CY, at=days_ago(29))
    mail.bounce(DAN, hard=False)

    work(SYNC)

    assert [why(each) for each in (ADA, BEN, CY, DAN)] == [
        "unsubscribed",
        "spam_complaint",
        "hard_bounce",
        None,
    ]
    later = [why(each, after=timedelta(days=2)) for each in (ADA, BEN, CY)]
    assert later == ["unsubscribed", "spam_complaint", None]


def test_resubscribing_lifts_only_that_subscription_and_no_other_reason(mail, work, why):
    for address in (ADA, BEN, CY):
        mail.unsubscribe(address, at=days_ago(5), subscription_id=7)
    mail.unsubscribe(BEN, at=days_ago(5), subscription_id=8)
    mail.bounce(CY, at=days_ago(5))
    work(SYNC)

    for address in (ADA, BEN, CY):
        mail.resubscribe(address, subscription_id=7)
    work(SYNC)

    assert [why(each) for each in (ADA, BEN, CY)] == [None, "unsubscribed", "hard_bounce"]


def test_late_events_are_found_by_the_overlap_and_the_daily_sweep(mail, work, why, time_machine):
    time_machine.move_to("2027-03-01T10:30:00Z")
    work(SYNC)
    mail.unsubscribe(ADA, at=time.time() - 1_800)
    mail.unsubscribe(BEN, at=days_ago(2))

    work(SYNC)
    assert (why(ADA), why(BEN)) == ("unsubscribed", None)
    time_machine.shift(timedelta(hours=14))
    work(SYNC)
    assert why(BEN) == "unsubscribed"
    assert SuppressionEntry.objects.count() == 2


CHANGES = st.builds(
    Change,
    address=st.just(ADA),
    reason=st.sampled_from([None, SuppressionReason.UNSUBSCRIBED, SuppressionReason.HARD_BOUNCE]),
    at=st.integers(0, 5).map(
        lambda day: timezone.now().replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=day)
    ),
    subscription_id=st.sampled_from(["", "7"]),
)


@given(changes=st.lists(CHANGES, max_size=5), data=st.data())
def test_order_and_repeats_do_not_matter(db, changes, data):
    def latest(reason, subscription):
        return max(
            (c.at.timestamp() for c in changes if (c.reason, c.subscription_id) == (reason, subscription)),
            default=0,
        )

    with transaction.atomic():
        for change in data.draw(st.permutations(changes * 2)):
            edits.record_changes(changes=[change])
        in_force = set(
            SuppressionEntry.objects.in_force(timezone.now()).values_list("reason", "subscription_id")
        )
        transaction.set_rollback(True)

    reported = {(change.reason, change.subscription_id) for change in changes if change.reason}
    assert in_force == {
        key
        for key in reported
        if key[0] == SuppressionReason.HARD_BOUNCE or latest(*key) >= latest(None, key[1])
    }


def test_a_history_is_resumed_after_a_failure_though_its_offsets_have_expired(
    sandbox, mail, work, time_machine
):
    mail.page_size = 3
    for number in range(10):
        mail.bounce(f"old{number}@example.com", at=days_ago(100 + number // 4), category="POLICY")
    sandbox.hubspot.fail(faults.server_error(), times=1, skip=2, path="/timeline")
    work(SYNC)
    assert SuppressionEntry.objects.count() == 6
    assert "cannot be updated" in overview.notices(now=timezone.now())[0].title

    mail.expire_offsets()
    time_machine.move_to(timezone.now() + timedelta(minutes=1))
    work(SYNC, READ_SENDS)

    assert SuppressionEntry.objects.count() == 10
    assert overview.notices(now=timezone.now()) == []


def test_a_slice_that_runs_out_of_time_gets_past_pages_that_share_one_timestamp(mail, work, monkeypatch):
    monkeypatch.setattr(runner.Slice, "seconds_left", 0)
    mail.page_size, moment = 2, days_ago(9)
    for number in range(7):
        mail.unsubscribe(f"bulk{number}@example.com", at=moment)

    work(SYNC, SYNC)

    assert SuppressionEntry.objects.count() == 7


def test_a_malformed_event_does_not_stall_those_behind_it(mail, work):
    mail.report_spam(ADA, at=days_ago(2))
    for kind in ("SPAMREPORT", "SENT"):
        for recipient in (None, "\0", "x" * 9_000 + "@example.com"):
            mail.add_event(kind, recipient, at=days_ago(1))

    work(SYNC, READ_SENDS)

    assert [entry.address for entry in SuppressionEntry.objects.all()] == [ADA]
    assert overview.notices(now=timezone.now()) == []


@pytest.mark.parametrize("path", ["/timeline", "/events"])
def test_an_hour_without_a_sync_alerts_until_it_works_again(sandbox, mail, work, time_machine, path):
    def is_alerted_after(minutes):
        time_machine.move_to(timezone.now() + timedelta(minutes=minutes))
        work(SYNC, "core.check_alerts")
        return Alert.objects.open().filter(kind="suppression.sync").exists()

    assert not is_alerted_after(0)
    for _ in range(2):
        sandbox.hubspot.fail(faults.server_error(), times=1, path=path)
        assert is_alerted_after(61)
        assert not is_alerted_after(1)


@pytest.mark.parametrize(
    ("source", "reason"),
    [("SOURCE_RECIPIENT", None), ("SOURCE_IMPORT", "unsubscribed"), ("SOURCE_NEW", "unsubscribed")],
)
def test_only_the_person_takes_back_an_unsubscribe_from_a_file(mail, work, suppress, why, source, reason):
    suppress(ADA, "--reason", "unsubscribed")
    subscribed = [{"id": 7, "status": "SUBSCRIBED"}]
    SuppressionEntry.objects.update(started_at=timezone.now() - timedelta(days=1))
    mail.add_event("STATUSCHANGE", ADA, source=source, subscriptions=subscribed)

    work(SYNC)

    assert why(ADA) == reason


def test_a_timeline_that_ignores_the_window_is_not_read_to_its_end_every_minute(sandbox, mail, work):
    work(SYNC)
    old = {"timestamp": int(days_ago(30) * 1_000), "recipient": ADA, "changes": []}
    page = {"hasMore": True, "offset": "older", "timeline": [old]}
    sandbox.hubspot.fail(faults.answer(200, page), path="/timeline")

    work(SYNC)

    assert len(sandbox.hubspot.calls("/email/public/v1/subscriptions/timeline")) == 2


def test_nothing_calls_hubspot_without_a_token(sandbox, work, settings):
    settings.HUBSPOT_TOKEN = ""

    work(SYNC, READ_SENDS)

    assert not sandbox.hubspot.requests
